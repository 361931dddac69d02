# The tools come from the `lint` extra, so that their versions are stated once.
repos:
  - repo: local
    hooks:
      - {id: ruff, name: ruff, entry: ruff check --fix, language: system, types_or: [python, pyi]}
      - {id: ruff-format, name: ruff format, entry: ruff format, language: system, types_or: [python, pyi]}
      - {id: mypy, name: mypy, entry: mypy, language: system, files: ^python/, pass_filenames: false}
      - {id: clang-format, name: clang-format, entry: clang-format -i, language: system, types_or: [c, c++]}
