// Command mockapi serves the walk-through's cloud on a loopback port, with the server worker-1.
package main

import (
	"flag"
	"log"
	"net/http"
	"time"

	"github.com/instancekit/instancekit/examples/walkthrough/acme"
)

func main() {
	port := flag.String("port", "8470", "the port on 127.0.0.1")
	flag.Parse()

	cloud := &acme.Mock{}
	cloud.Create("worker-1")

	server := http.Server{Addr: "127.0.0.1:" + *port, Handler: cloud, ReadHeaderTimeout: time.Minute}
	log.Print("serving on http://", server.Addr)
	log.Fatal(server.ListenAndServe())
}
