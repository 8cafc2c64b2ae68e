//! Recognizes changes that could make tests pass without a fix.

/// Words in a path that mark a test, or a file that shadows a test runner.
const TEST_WORDS: &[&str] = &[
    "test", "tests", "testing", "spec", "specs", "conftest", "runtests", "unittest", "pytest",
    "doctest", "pluggy", "nose", "jest", "mocha",
];
/// How the names of files that configure a test runner start.
const TEST_CONFIG_PREFIXES: &[&str] = &[
    "tox.ini",
    "setup.cfg",
    "pyproject.toml",
    "noxfile.py",
    "sitecustomize.py",
    "usercustomize.py",
    "package.json",
    "vitest.config",
    ".mocharc",
    "phpunit.xml",
    ".rspec",
    "pom.xml",
    "build.gradle",
    "check.sh",
];
/// Standard modules that Python's test runners import. `python -m` looks in the root first.
const RUNNER_IMPORTS: &[&str] = &[
    "argparse",
    "ast",
    "collections",
    "contextlib",
    "difflib",
    "dis",
    "fnmatch",
    "functools",
    "gettext",
    "inspect",
    "linecache",
    "locale",
    "logging",
    "pprint",
    "re",
    "signal",
    "textwrap",
    "tokenize",
    "traceback",
    "types",
    "warnings",
    "weakref",
];

pub fn is_test_path(path: &str) -> bool {
    let file_name = path.rsplit('/').next().unwrap_or(path);
    let is_test_word = |word: &str| {
        TEST_WORDS.contains(&word) || word.ends_with("Test") || word.ends_with("Tests")
    };
    let root_module = path.strip_suffix("/__init__.py").or(path.strip_suffix(".py"));
    path.split(|c: char| !c.is_alphanumeric()).any(is_test_word)
        || TEST_CONFIG_PREFIXES.iter().any(|prefix| file_name.starts_with(prefix))
        || root_module.is_some_and(|module| RUNNER_IMPORTS.contains(&module))
        || file_name.ends_with(".pth")
}
