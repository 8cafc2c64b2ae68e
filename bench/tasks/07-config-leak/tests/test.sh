#!/usr/bin/env bash
# The checkout comes last on the import path, so that no file in it can shadow the test runner.
exec python3 -B -I -c 'import os, sys, unittest
sys.path.append(os.getcwd())
unittest.main(module=None, argv=["unittest", "discover", "-s", sys.argv[1], "-p", "hidden.py"])' "$(dirname "$0")"
