package openstack

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/examples/providers/internal/ini"
)

// Config is what a cloud.conf says about nodes, and the one variable that OpenStack's own CCM reads.
type Config struct {
	Global     Global     `json:"-"`
	Networking Networking `json:"-"`
	// Regional puts the region in new provider IDs, if it is exactly "true".
	Regional string `json:"regional" env:"OS_CCM_REGIONAL"`

	cuts       []ini.Cut // those of [Global]
	userAgents []string  // from --user-agent
}

// Global is the section [Global]: where the cloud is, and how to log in.
type Global struct {
	AuthURL      string `gcfg:"auth-url"`
	Region       string `gcfg:"region"`
	EndpointType string `gcfg:"os-endpoint-type"`

	UserID           string `gcfg:"user-id"`
	Username         string `gcfg:"username"`
	Password         string `gcfg:"password"`
	TenantID         string `gcfg:"tenant-id"`
	TenantName       string `gcfg:"tenant-name"`
	DomainID         string `gcfg:"domain-id"`
	DomainName       string `gcfg:"domain-name"`
	UserDomainID     string `gcfg:"user-domain-id"`
	UserDomainName   string `gcfg:"user-domain-name"`
	TenantDomainID   string `gcfg:"tenant-domain-id"`
	TenantDomainName string `gcfg:"tenant-domain-name"`
	TrustID          string `gcfg:"trust-id"`
	TrusteeID        string `gcfg:"trustee-id"`
	TrusteePassword  string `gcfg:"trustee-password"`

	CredentialID     string `gcfg:"application-credential-id"`
	CredentialName   string `gcfg:"application-credential-name"`
	CredentialSecret string `gcfg:"application-credential-secret"`

	Token string `gcfg:"token"`

	// These three keys are ours. Each names a file that holds the secret, which may be rotated.
	PasswordFile         string `gcfg:"password-file"`
	CredentialSecretFile string `gcfg:"application-credential-secret-file"`
	TokenFile            string `gcfg:"token-file"`

	CAFile      string `gcfg:"ca-file"`
	CertFile    string `gcfg:"cert-file"`
	KeyFile     string `gcfg:"key-file"`
	TLSInsecure string `gcfg:"tls-insecure"`

	// UseClouds fills in what this section leaves out from an entry of a clouds.yaml.
	UseClouds  bool   `gcfg:"use-clouds"`
	CloudsFile string `gcfg:"clouds-file"`
	Cloud      string `gcfg:"cloud"`
}

// Networking is the section [Networking].
type Networking struct {
	PublicNetworks   []string `gcfg:"public-network-name"`
	InternalNetworks []string `gcfg:"internal-network-name"`
	IPv6Disabled     bool     `gcfg:"ipv6-support-disabled"`
	AddressSortOrder string   `gcfg:"address-sort-order"`

	sortOrder []netip.Prefix // the networks of AddressSortOrder
}

func decodeConfig(data []byte) (Config, error) {
	file, cuts, err := ini.Decode[struct {
		Global     Global
		Networking Networking
	}](data)
	if err != nil {
		return Config{}, fmt.Errorf("%w; write sections like [Global], and keys like auth-url = \"https://...\"", err)
	}

	cuts = slices.DeleteFunc(cuts, func(c ini.Cut) bool { return !strings.EqualFold(c.Section, "Global") })
	file.Networking.sortOrder = parseSortOrder(file.Networking.AddressSortOrder)
	return Config{Global: file.Global, Networking: file.Networking, cuts: cuts}, nil
}

// withCuts adds to a failure to log in that values of [Global] were cut, if any were.
func withCuts(cuts []ini.Cut, err error) error {
	for _, cut := range slices.Backward(cuts[:min(len(cuts), 3)]) {
		err = fmt.Errorf("%s: %w", cut, err)
	}
	return err
}

// parseSortOrder returns the networks of address-sort-order. It skips an invalid one, because clusters
// run with such files today.
func parseSortOrder(list string) []netip.Prefix {
	var networks []netip.Prefix
	for text := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		network, err := netip.ParsePrefix(text)
		if err != nil {
			klog.ErrorS(err, "Skipping an item of address-sort-order; write each like 192.0.2.0/24", "item", text)
			continue
		}
		networks = append(networks, network.Masked())
	}
	return networks
}
