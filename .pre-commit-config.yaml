# These use the tools that `make lint` installs in .venv.
repos:
  - repo: local
    hooks:
      - { id: ruff-check, name: ruff check, entry: .venv/bin/ruff check --fix, language: system, types: [python] }
      - { id: ruff-format, name: ruff format, entry: .venv/bin/ruff format, language: system, types: [python] }
      - { id: imports, name: import layers, entry: .venv/bin/lint-imports, language: system, pass_filenames: false }
