package main

import (
	"bytes"
	"image"
	"image/png"
	"io"
	"net/http"

	dotnet "github.com/pulumi/pulumi-dotnet/pulumi-language-dotnet/v3/codegen"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
)

func generate(_ string, pkg *schema.Package, _ schema.ReferenceLoader) (map[string][]byte, error) {
	// The generator would download Pulumi's logo as the package's icon. The package is not Pulumi's,
	// and making it should need no network.
	http.DefaultClient.Transport = blankIcon{}
	return dotnet.GeneratePackage(tool, pkg, nil, nil)
}

type blankIcon struct{}

func (blankIcon) RoundTrip(*http.Request) (*http.Response, error) {
	var icon bytes.Buffer
	err := png.Encode(&icon, image.NewAlpha(image.Rect(0, 0, 64, 64)))
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(&icon)}, err
}
