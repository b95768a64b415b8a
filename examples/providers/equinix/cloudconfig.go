package equinix

// This file reads the JSON file of Equinix's own CCM, cloud-sa.json.

import (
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
	var keys map[string]json.RawMessage
	syntaxErr := json.Unmarshal(data, &keys)
	if syntaxErr != nil {
		// JSON with a slip, such as a trailing comma, is often still YAML. If not, the library says so.
		keys, _ = ccm.Decode[map[string]json.RawMessage]("", data)
	}
	if !areTheirs(keys) {
		return Config{}, errors.ErrUnsupported
	}
	if syntaxErr != nil {
		_, yamlErr := ccm.Decode[Config]("as YAML", data)
		firstYAMLErr, _, _ := strings.Cut(fmt.Sprint(yamlErr), "\n")
		return Config{}, fmt.Errorf("the file has keys of Equinix's CCM, but is not valid JSON: %w; "+
			"check its commas and quotes\n%s", syntaxErr, firstYAMLErr)
	}

	var file struct {
		APIKey    string `json:"apiKey"`
		ProjectID string `json:"projectId"`
		BaseURL   string `json:"base-url"`
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return Config{}, fmt.Errorf("%w; put the value in quotes", err)
	}
	return Config{Token: file.APIKey, Project: file.ProjectID, Endpoint: file.BaseURL}, nil
}

// areTheirs reports whether there is a key of Equinix's, and none of ours. Our format may be JSON
// too, and there a misspelt key must stay an error.
func areTheirs(keys map[string]json.RawMessage) bool {
	var theirs bool
	for key := range keys {
		key = strings.ToLower(key)
		if slices.Contains(ourKeys, key) {
			return false
		}
		theirs = theirs || slices.Contains(theirKeys, key) || strings.HasPrefix(key, "annotation")
	}
	return theirs
}
