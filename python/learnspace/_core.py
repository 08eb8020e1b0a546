"""Stands for the Rust extension, which Python prefers to this file once it is built.

Import-linter sees only source files, and would take an import of the core for one of the package.
"""

raise ImportError("the Rust core of learnspace is not built; run `make build`")
