"""Reading, typing, completing and comparing configs."""
