// Command go-plugin serves Pulumi's own Kubernetes provider, the peer of the takeover tests and the benchmark.
// Its published command can't be built from the module alone, which lacks a generated file.
package main

import (
	_ "embed"
	"io"
	"os"

	"github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"
)

// The test bed takes this file from the provider's module just before the build.
//
//go:embed schema.json
var schema []byte

func main() {
	// The engine holds stdin open. Left alone, the provider would outlive a killed engine by minutes.
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	// The SDKs' version, so that the engine does not warn about an old plugin.
	provider.Serve("kubernetes", "4.34.2", schema, nil)
}
