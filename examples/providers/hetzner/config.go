package hetzner

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/restapi"
)

// Config is the provider's part of the config file. The variables are those of Hetzner's own CCM,
// so no file is needed. As there, a secret may be given beside its file, so none has the tag fileOf.
type Config struct {
	Token     string `json:"token" env:"HCLOUD_TOKEN"`
	TokenFile string `json:"tokenFile" env:"HCLOUD_TOKEN_FILE"`
	Endpoint  string `json:"endpoint" env:"HCLOUD_ENDPOINT"`
	// Network is the name or ID of the network whose IPs are internal.
	Network string `json:"network" env:"HCLOUD_NETWORK"`
	// AddressFamily is ipv4, which is the default, ipv6 or dualstack.
	AddressFamily string `json:"addressFamily" env:"HCLOUD_INSTANCES_ADDRESS_FAMILY"`
	// ZoneLabel gives Cloud's nodes a zone. It is on by default.
	ZoneLabel *bool `json:"zoneLabel" env:"HCLOUD_INSTANCES_ZONE_LABEL_ENABLED"`

	RobotEnabled      bool   `json:"robotEnabled" env:"ROBOT_ENABLED"`
	RobotUser         string `json:"robotUser" env:"ROBOT_USER"`
	RobotUserFile     string `json:"robotUserFile" env:"ROBOT_USER_FILE"`
	RobotPassword     string `json:"robotPassword" env:"ROBOT_PASSWORD"`
	RobotPasswordFile string `json:"robotPasswordFile" env:"ROBOT_PASSWORD_FILE"`
	RobotEndpoint     string `json:"robotEndpoint"`
	// RobotCacheTimeout is how long Robot's answers are reused.
	RobotCacheTimeout time.Duration `json:"robotCacheTimeout" env:"ROBOT_CACHE_TIMEOUT"`
	// RobotRateLimitWait is how long a request waits after Robot has said that its quota is used up.
	RobotRateLimitWait time.Duration `json:"robotRateLimitWait" env:"ROBOT_RATE_LIMIT_WAIT_TIME"`
	// RobotForwardInternalIPs keeps the InternalIPs that a Robot node has. It is on by default.
	RobotForwardInternalIPs *bool `json:"robotForwardInternalIPs" env:"ROBOT_FORWARD_INTERNAL_IPS"`
}

// An addressFamily says which public IPs a node gets. It is not the option addresses.families,
// because a Cloud node keeps its private IPv4 under any of them.
type addressFamily struct{ ipv4, ipv6 bool }

func parseAddressFamily(name string) (addressFamily, error) {
	switch name {
	case "", "ipv4":
		return addressFamily{ipv4: true}, nil
	case "ipv6":
		return addressFamily{ipv6: true}, nil
	case "dualstack":
		return addressFamily{ipv4: true, ipv6: true}, nil
	default:
		return addressFamily{}, fmt.Errorf(
			"addressFamily (or HCLOUD_INSTANCES_ADDRESS_FAMILY) is %q; use ipv4, ipv6 or dualstack", name)
	}
}

func (f addressFamily) has(ip string) bool {
	if strings.Contains(ip, ":") {
		return f.ipv6
	}
	return f.ipv4
}

// newCloud sends no request.
func newCloud(s ccm.Setup[Config], transport http.RoundTripper) (cloud, error) {
	family, err := parseAddressFamily(s.Config.AddressFamily)
	if err != nil {
		return cloud{}, err
	}
	token, err := secret(s, "token", "HCLOUD_TOKEN", s.Config.Token, s.Config.TokenFile)
	if err != nil {
		return cloud{}, err
	}
	api := restapi.Client{Endpoint: cmp.Or(s.Config.Endpoint, hcloud.Endpoint), Secret: token, Transport: transport}
	if err := api.Validate(); err != nil {
		return cloud{}, err
	}

	c := cloud{
		client: hcloud.NewClient(
			hcloud.WithEndpoint(api.Endpoint),
			hcloud.WithHTTPClient(api.HTTPClient()),
			hcloud.WithRetryOpts(hcloud.RetryOpts{MaxRetries: 0}), // Retries would go on while we are throttled.
		),
		token:     token,
		family:    family,
		zoneLabel: onByDefault(s.Config.ZoneLabel),
		network:   s.Config.Network,
	}
	c.networkIDs = mapper.NewRelated("networks", c.readNetworkID, nil).Shared(time.Hour)
	return c, nil
}

// newRobot sends no request.
func newRobot(s ccm.Setup[Config], transport http.RoundTripper) (robot, error) {
	family, err := parseAddressFamily(s.Config.AddressFamily)
	if err != nil {
		return robot{}, err
	}
	user, err := secret(s, "robotUser", "ROBOT_USER", s.Config.RobotUser, s.Config.RobotUserFile)
	if err != nil {
		return robot{}, err
	}
	password, err := secret(s, "robotPassword", "ROBOT_PASSWORD", s.Config.RobotPassword, s.Config.RobotPasswordFile)
	if err != nil {
		return robot{}, err
	}

	// Only the endpoint is checked here, because a password may have characters that a token may not.
	endpoint := cmp.Or(s.Config.RobotEndpoint, "https://robot-ws.your-server.de")
	if err := (restapi.Client{Endpoint: endpoint, Token: "unused"}).Validate(); err != nil {
		return robot{}, fmt.Errorf("robotEndpoint: %w", err)
	}

	return robot{
		client:          &http.Client{Transport: transport},
		endpoint:        strings.TrimRight(endpoint, "/"),
		user:            user,
		password:        password,
		login:           restapi.NewLogin(user, password),
		rateLimitWait:   s.Config.RobotRateLimitWait,
		family:          family,
		keepInternalIPs: onByDefault(s.Config.RobotForwardInternalIPs),
	}, nil
}

// secret prefers the value to the file.
func secret(s ccm.Setup[Config], key, variable, value, file string) (*restapi.Secret, error) {
	if value != "" && file != "" {
		klog.Warningf("Ignoring %[1]sFile (or %[2]s_FILE); to use that file, remove %[1]s (or %[2]s)", key, variable)
		file = ""
	}
	given, err := s.Secret(value, file)
	if err != nil {
		return nil, fmt.Errorf("%[1]s or %[1]sFile (%[2]s or %[2]s_FILE): %[3]w", key, variable, err)
	}
	return given, nil
}

// warnOfIgnoredVariables names what takes the place of each variable that only Hetzner's own CCM reads.
func warnOfIgnoredVariables(logger klog.Logger) {
	const (
		metrics = "scrape /metrics at the address of --bind-address and --secure-port"
		cache   = "set the option instances.parts.cloud.maxStaleness"
	)
	for _, ignored := range []struct{ variable, instead string }{
		{"HCLOUD_METRICS_ADDRESS", metrics},
		{"HCLOUD_METRICS_ENABLED", metrics},
		{"HCLOUD_SERVER_CACHE_MODE", cache},
		{"HCLOUD_SERVER_CACHE_MAX_AGE", cache},
		{"HCLOUD_DEBUG", "pass -v=4"},
	} {
		if os.Getenv(ignored.variable) != "" {
			logger.Error(nil, "Ignoring a variable", "variable", ignored.variable, "instead", ignored.instead)
		}
	}
}

func onByDefault(setting *bool) bool { return setting == nil || *setting }
