# .ci/released applies these edits to the released manual before it compiles it. Each is an upgrade
# step of CHANGELOG.md, for a break that was made on purpose. Empty this file at a release.
