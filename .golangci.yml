version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nilerr, revive, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
  settings:
    staticcheck:
      checks: [all, -ST1005] # messages start with the name of a field
    misspell:
      ignore-rules: [cancelled, cancelling]
formatters:
  enable: [gofmt]
