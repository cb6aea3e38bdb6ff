repos:
  - repo: local
    hooks:
      # The same linters, at the same versions, as CI runs.
      - id: lint
        name: rustfmt, clippy, ruff and mypy
        entry: python tools/dev.py lint
        language: python
        pass_filenames: false
        types_or: [python, pyi, rust, toml]
