"""Works out from a program's ops which arguments suit it, without running it."""
