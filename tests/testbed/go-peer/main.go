// The Go plugin, built from its published module, as a peer for takeover tests and benchmarks.
package main

import "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"

func main() {
	// The schema is needed only by programs without an SDK, which never run against the peer.
	provider.Serve("kubernetes", "4.34.2", []byte("{}"), nil)
}
