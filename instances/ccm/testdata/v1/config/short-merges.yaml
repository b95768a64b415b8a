<<: [{project: 0123}, {project: overridden}]
labels:
  <<: {country: se, version: 1.10}
  country: no
  owner: Zoë 😀
  path: a/b
instances:
  <<: {maxStaleness: 1m, anyClusterTag: yes}
  deletion: {<<: [&ten {misses: 10}, *ten]}
