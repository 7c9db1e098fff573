version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - misspell
    - nilerr
    - unconvert
  exclusions:
    presets:
      - std-error-handling
    rules:
      # It cannot see through the tests' must helper.
      - path: _test\.go
        linters: [bodyclose]
      # Other writers still use this encoding, so the reader must know it.
      - path: format/parquet_limits\.go
        text: PlainDictionary is deprecated
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable:
    - gofmt
