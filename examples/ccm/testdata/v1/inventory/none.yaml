servers: []
