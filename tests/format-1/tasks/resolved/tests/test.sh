grep -x fixed state
