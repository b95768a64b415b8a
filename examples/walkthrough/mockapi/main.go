// Command mockapi serves the walk-through's cloud on a loopback port.
package main

import (
	"flag"
	"log"
	"net/http"
	"time"

	"github.com/instancekit/instancekit/examples/walkthrough/internal/acmeapi"
)

func main() {
	port := flag.String("port", "8470", "the port on 127.0.0.1")
	flag.Parse()

	server := http.Server{Addr: "127.0.0.1:" + *port, Handler: acmeapi.Handler(), ReadHeaderTimeout: time.Minute}
	log.Print("serving on http://", server.Addr)
	log.Fatal(server.ListenAndServe())
}
