// Command codegen runs one of Pulumi's SDK generators on a package schema, for sdk-gen.
//
// It reads a request as JSON on standard input, and writes the SDK's files as a JSON object of paths and
// base64 contents. The C# generator needs an older Pulumi than the others, so dotnet/ is a module of its own,
// which shares this file.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/blang/semver"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
)

const tool = "sdk-gen"

type request struct {
	Language string             `json:"language"`
	Schema   schema.PackageSpec `json:"schema"`
	// Base is the package whose types an extension's schema refers to.
	Base schema.PartialPackageSpec `json:"base"`
}

// baseLoader answers for the base package, so that no plugin has to be installed.
type baseLoader struct{ base *schema.PartialPackage }

func (l *baseLoader) LoadPackageReference(name string, _ *semver.Version) (schema.PackageReference, error) {
	if name != l.base.Name() {
		return nil, fmt.Errorf("the schema refers to the package %q, which sdk-gen doesn't know", name)
	}
	return l.base, nil
}

func (l *baseLoader) LoadPackageReferenceV2(
	_ context.Context, wanted *schema.PackageDescriptor,
) (schema.PackageReference, error) {
	return l.LoadPackageReference(wanted.Name, wanted.Version)
}

func (l *baseLoader) LoadPackage(name string, version *semver.Version) (*schema.Package, error) {
	reference, err := l.LoadPackageReference(name, version)
	if err != nil {
		return nil, err
	}
	return reference.Definition()
}

func (l *baseLoader) LoadPackageV2(_ context.Context, wanted *schema.PackageDescriptor) (*schema.Package, error) {
	return l.LoadPackage(wanted.Name, wanted.Version)
}

func run() error {
	var req request
	err := json.NewDecoder(os.Stdin).Decode(&req)
	if err != nil {
		return fmt.Errorf("reading the schema: %w", err)
	}
	loader := &baseLoader{}
	if loader.base, err = schema.ImportPartialSpec(req.Base, nil, loader); err != nil {
		return fmt.Errorf("reading the base package: %w", err)
	}
	pkg, diagnostics, err := schema.BindSpec(req.Schema, loader, schema.ValidationOptions{})
	if diagnostics.HasErrors() {
		err = diagnostics
	}
	if err != nil {
		return fmt.Errorf("the schema is not valid: %w", err)
	}
	files, err := generate(req.Language, pkg, loader)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(files)
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
