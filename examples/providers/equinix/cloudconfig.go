package equinix

// This file reads the JSON file of Equinix's own CCM, cloud-sa.json.

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/instancekit/instancekit/instances/ccm"
)

// The keys of the two formats, in lower case. Equinix's also has several that start with "annotation".
var (
	ourKeys   = []string{"token", "tokenfile", "project", "facilityaszone", "endpoint", "instances", "nodegroups"}
	theirKeys = []string{
		"apikey", "projectid", "base-url", "loadbalancer", "metro", "facility", "localasn", "bgppass", "eiptag",
		"apiserverport", "bgpnodeselector", "eiphealthcheckusehostip", "usecrdformetallb",
	}
)

// decodeConfig skips the keys for load balancers and BGP.
func decodeConfig(data []byte) (Config, error) {
	if !isTheirs(data) {
		return Config{}, errors.ErrUnsupported
	}

	var file struct {
		APIKey    string `json:"apiKey"`
		ProjectID string `json:"projectId"`
		BaseURL   string `json:"base-url"`
	}
	err := json.Unmarshal(data, &file)
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return Config{}, fmt.Errorf("%w; the file is not valid JSON: check its commas and quotes", err)
	}
	if err != nil {
		return Config{}, fmt.Errorf("%w; put the value in quotes", err)
	}
	return Config{Token: file.APIKey, Project: file.ProjectID, Endpoint: file.BaseURL}, nil
}

// isTheirs reports whether data is a JSON object with a key of Equinix's, and none of ours. Our
// format may be JSON too, and there a misspelt key must stay an error.
func isTheirs(data []byte) bool {
	var object map[string]json.RawMessage
	err := json.Unmarshal(data, &object)
	if err != nil && bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		// JSON with a slip, such as a trailing comma, is often still YAML, and its keys say whose it is.
		object, err = ccm.Decode[map[string]json.RawMessage]("", data)
	}
	if err != nil {
		return false
	}

	var theirs bool
	for key := range object {
		key = strings.ToLower(key)
		if slices.Contains(ourKeys, key) {
			return false
		}
		theirs = theirs || slices.Contains(theirKeys, key) || strings.HasPrefix(key, "annotation")
	}
	return theirs
}
