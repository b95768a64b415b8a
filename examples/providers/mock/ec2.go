package mock

import (
	"cmp"
	"fmt"
	"html"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// AccessKey is the access key ID that the EC2 mock accepts. It does not verify the signature.
const AccessKey = "MOCKACCESSKEY"

// EC2 starts a mock of DescribeInstances, in the zone eu-west-1b. A machine's Name is its
// private DNS name. Deleted machines linger as terminated.
func EC2(t testing.TB) *API {
	return start(t, dialect{
		id:      func(n int) string { return fmt.Sprintf("i-%017x", n) },
		running: "running",
		stopped: "stopped",
		deleted: "terminated",
		authorized: func(r *http.Request) bool {
			return strings.HasPrefix(r.Header.Get("Authorization"), "AWS4-HMAC-SHA256 Credential="+AccessKey+"/")
		},
		refuse: func(w http.ResponseWriter, _ *http.Request, status int) {
			codes := map[int]string{401: "AuthFailure", 403: "UnauthorizedOperation", 429: "RequestLimitExceeded"}
			code := cmp.Or(codes[status], "InternalError")
			if status == http.StatusTooManyRequests {
				status = http.StatusServiceUnavailable
			}
			ec2Error(w, status, code, "The mock refuses.")
		},
		routes: func(a *API, mux *http.ServeMux) { mux.HandleFunc("POST /{$}", a.describeInstances) },
	})
}

func ec2Error(w http.ResponseWriter, status int, code, message string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Response><Errors><Error>%s%s</Error></Errors><RequestID>1</RequestID></Response>",
		element("Code", code), element("Message", message))
}

func (a *API) describeInstances(w http.ResponseWriter, r *http.Request) {
	refuse := func(code, message string) { ec2Error(w, http.StatusBadRequest, code, message) }
	ids := numbered(r, "InstanceId.%d")
	size, _ := strconv.Atoi(r.FormValue("MaxResults"))
	switch {
	case r.FormValue("Action") != "DescribeInstances" || r.FormValue("Version") != "2016-11-15":
		refuse("InvalidAction", "The mock has only DescribeInstances.")
		return
	case r.Form.Has("MaxResults") && len(ids) > 0:
		refuse("InvalidParameterCombination", "MaxResults cannot be used with instance IDs.")
		return
	case r.Form.Has("MaxResults") && (size < 5 || size > 1000):
		refuse("InvalidParameterValue", "MaxResults must be from 5 to 1000.")
		return
	}
	all := a.machines
	if len(ids) > 0 {
		all = nil
	}
	for _, id := range ids {
		i := a.index(id)
		if i < 0 {
			refuse("InvalidInstanceID.NotFound", fmt.Sprintf("The instance ID '%s' does not exist", id))
			return
		}
		all = append(all, a.machines[i])
	}

	// The page is cut before the filters apply, so that an empty one can carry a token.
	first, _ := strconv.Atoi(r.FormValue("NextToken"))
	next, keep := "", ec2Filters(r)
	if a.pageSize == 0 {
		all = slices.DeleteFunc(slices.Clone(all), func(m Machine) bool { return !keep(m) })
	}
	if all = all[min(first, len(all)):]; size > 0 && len(all) > cmp.Or(a.pageSize, size) {
		size = cmp.Or(a.pageSize, size)
		all, next = all[:size], strconv.Itoa(first+size)
	}
	var body strings.Builder
	for reservation := range slices.Chunk(all, 2) {
		body.WriteString("<item><instancesSet>")
		for _, m := range reservation {
			if keep(m) {
				writeInstance(&body, m)
			}
		}
		body.WriteString("</instancesSet></item>")
	}
	w.Header().Set("Content-Type", "text/xml;charset=UTF-8")
	fmt.Fprintf(w, `<DescribeInstancesResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15/">`+
		"<reservationSet>%s</reservationSet>%s</DescribeInstancesResponse>", &body, element("nextToken", next))
}

func numbered(r *http.Request, format string) (values []string) {
	for n := 1; r.Form.Has(fmt.Sprintf(format, n)); n++ {
		values = append(values, r.FormValue(fmt.Sprintf(format, n)))
	}
	return values
}

var wildcard = regexp.MustCompile(`\\.|.`)

// ec2Filters combines filters by AND, and their values by OR.
func ec2Filters(r *http.Request) func(Machine) bool {
	names := numbered(r, "Filter.%d.Name")
	patterns := make([]*regexp.Regexp, len(names))
	for i := range names {
		values := numbered(r, fmt.Sprintf("Filter.%d.Value.%%d", i+1))
		for j, value := range values {
			values[j] = wildcard.ReplaceAllStringFunc(value, func(s string) string {
				special := map[string]string{"*": ".*", "?": ".?", `\`: `\\`}
				return cmp.Or(special[s], regexp.QuoteMeta(strings.TrimPrefix(s, `\`)))
			})
		}
		patterns[i] = regexp.MustCompile("^(?:" + strings.Join(values, "|") + ")$")
	}
	return func(m Machine) bool {
		for i, name := range names {
			if !slices.ContainsFunc(filterValues(m, name), patterns[i].MatchString) {
				return false
			}
		}
		return true
	}
}

func filterValues(m Machine, filter string) []string {
	switch key, isTag := strings.CutPrefix(filter, "tag:"); {
	case filter == "instance-id":
		return []string{m.ID}
	case filter == "private-dns-name":
		return []string{m.Name}
	case filter == "instance-state-name":
		return []string{m.Status}
	case filter == "tag-key":
		return slices.Collect(maps.Keys(m.Tags))
	case isTag && m.Tags[key] != "":
		return []string{m.Tags[key]}
	default:
		return nil
	}
}

func element(name, text string) string {
	if text == "" {
		return ""
	}
	return "<" + name + ">" + html.EscapeString(text) + "</" + name + ">"
}

var stateCodes = map[string]int{
	"pending":       0,
	"running":       16,
	"shutting-down": 32,
	"terminated":    48,
	"stopping":      64,
	"stopped":       80,
}

func writeInstance(w io.Writer, m Machine) {
	fmt.Fprintf(w, "<item>%s<instanceType>m5.large</instanceType><instanceState><code>%d</code>%s</instanceState>",
		element("instanceId", m.ID), stateCodes[m.Status], element("name", m.Status))
	fmt.Fprint(w, "<placement><availabilityZone>eu-west-1b</availabilityZone>",
		"<availabilityZoneId>euw1-az2</availabilityZoneId></placement>")
	fmt.Fprintf(w, "<hibernationOptions><configured>%t</configured></hibernationOptions>", m.Hibernation)
	if m.StateReason != "" {
		fmt.Fprint(w, "<stateReason>", element("code", m.StateReason), "</stateReason>")
	}
	fmt.Fprint(w, element("launchTime", timestamp(m.Started)), element("privateDnsName", m.Name), "<tagSet>")
	for key, value := range m.Tags {
		fmt.Fprint(w, "<item>", element("key", key), element("value", value), "</item>")
	}
	fmt.Fprint(w, "</tagSet>")
	if m.Status != "terminated" {
		writeNetwork(w, m)
	}
	fmt.Fprint(w, "</item>")
}

func writeNetwork(w io.Writer, m Machine) {
	if m.PublicIPv4 != "" {
		name := "ec2-" + strings.ReplaceAll(m.PublicIPv4, ".", "-") + ".example"
		fmt.Fprint(w, element("ipAddress", m.PublicIPv4), element("dnsName", name))
	}
	fmt.Fprint(w, "<networkInterfaceSet>")
	for _, nic := range m.NICs {
		status := "in-use"
		if nic.Detaching {
			status = "detaching"
		}
		fmt.Fprintf(w, "<item><status>%s</status><attachment><deviceIndex>%d</deviceIndex>%s</attachment>",
			status, nic.Index, element("attachTime", timestamp(cmp.Or(nic.Attached, m.Created))))
		fmt.Fprint(w, "<privateIpAddressesSet>")
		for i, ip := range nic.IPv4 {
			fmt.Fprintf(w, "<item>%s<primary>%t</primary></item>", element("privateIpAddress", ip), i == 0)
		}
		fmt.Fprint(w, "</privateIpAddressesSet><ipv6AddressesSet>")
		for _, ip := range nic.IPv6 {
			fmt.Fprint(w, "<item>", element("ipv6Address", ip), "</item>")
		}
		fmt.Fprint(w, "</ipv6AddressesSet></item>")
	}
	fmt.Fprint(w, "</networkInterfaceSet>")
}
