repos:
  - repo: local
    hooks:
      - id: pool-caps
        name: tests cap their memory pools
        entry: python3 ci/tools/check_pool_caps.py
        language: system
        files: /tests/.*\.py$
