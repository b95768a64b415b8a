version: "2"
run:
  timeout: 20m
  build-tags: [mutate]
linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: redefines-builtin-id
        - name: var-naming
    # Imports run one way: providerid, topology <- mapper <- instances <- fake <- examples.
    # Tests may use the fake.
    depguard:
      rules:
        providerid:
          files: ["**/providerid/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        topology:
          files: ["**/topology/*.go", "!$test"]
          deny:
            - pkg: github.com/instancekit/instancekit
              desc: topology imports nothing of ours
        mapper:
          files: ["**/mapper/*.go", "**/mapper/**/*.go", "!$test"]
          deny:
            - pkg: github.com/instancekit/instancekit/instances
              desc: instances imports mapper, not the reverse
        below-fake:
          files: ["**/mapper/*.go", "**/mapper/**/*.go", "**/instances/*.go", "**/instances/**/*.go", "!$test"]
          deny:
            - pkg: github.com/instancekit/instancekit/fake
              desc: only tests and examples import the fake
        library:
          files: ["!**/examples/**"]
          deny:
            - pkg: github.com/instancekit/instancekit/examples
              desc: the library never imports an example
        light:
          files: ["!**/instances/ccm/*.go", "!**/fake/fakecluster/*.go", "!**/examples/**"]
          deny:
            - pkg: k8s.io/cloud-provider/app
              desc: it doubles a user's build
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/instancekit/instancekit]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
