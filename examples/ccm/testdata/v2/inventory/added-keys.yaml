servers:
- id: 1
  name: worker-1
  state: running
  aliases: [worker-1.lab.example, 007]
  systemUUID: 11223344-5566-7788-99aa-bbccddeeff00
  labels: {example.com/rack: 07, spot: no}
