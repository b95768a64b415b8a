package clusterapi

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// An api says where Cluster API's objects are served.
type api struct {
	group    string   // also the prefix of Cluster API's labels and annotations
	versions []string // in the order to try
}

// apiFromEnvironment reads the two variables that cluster-autoscaler does.
func apiFromEnvironment() (api, error) {
	group := cmp.Or(strings.TrimSpace(os.Getenv("CAPI_GROUP")), "cluster.x-k8s.io")
	if len(validation.IsDNS1123Subdomain(group)) > 0 {
		return api{}, fmt.Errorf("CAPI_GROUP is %.80q; write it like cluster.x-k8s.io, or unset it", group)
	}

	version := strings.TrimSpace(os.Getenv("CAPI_VERSION"))
	switch {
	case version == "":
		return api{group: group, versions: []string{"v1beta2", "v1beta1"}}, nil
	case len(validation.IsDNS1035Label(version)) > 0:
		return api{}, fmt.Errorf("CAPI_VERSION is %.80q; write it like v1beta2, or unset it", version)
	default:
		return api{group: group, versions: []string{version}}, nil
	}
}

func (a api) String() string { return a.group + "/" + strings.Join(a.versions, " or ") }
