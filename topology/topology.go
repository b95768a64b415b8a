// Package topology turns what a cloud says about a server into valid node labels.
//
// Kubernetes sets a node's provider ID and labels, and lifts its uninitialized
// taint, in one update. One invalid label value therefore leaves the node
// uninitialized for good.
package topology

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Location is where a server runs. Either field may be empty.
type Location struct {
	Region, Zone string
}

// Rule derives a region from a zone.
type Rule string

// The rules that a [Policy] may name.
const (
	DropLetter   Rule = "dropLetter"   // eu-west-1b is in eu-west-1
	DropDigits   Rule = "dropDigits"   // rma1 is in rma
	DropDashPart Rule = "dropDashPart" // europe-west4-a is in europe-west4
)

// Region returns the region of a zone, or "" if the rule does not fit the zone.
func (r Rule) Region(zone string) string {
	region := zone
	switch r {
	case DropLetter:
		if n := len(zone) - 1; n >= 0 && isLetter(rune(zone[n])) {
			region = zone[:n]
		}
	case DropDigits:
		region = strings.TrimRight(zone, "0123456789")
	case DropDashPart:
		region = zone[:max(strings.LastIndexByte(zone, '-'), 0)]
	}
	if region == zone {
		return ""
	}
	return strings.TrimRight(region, "-_.")
}

// Policy says how a backend's location becomes the node's. The zero value takes
// it as it is.
type Policy struct {
	// RegionFromZone, if set, derives the region from the backend's zone. A server
	// without a zone keeps the backend's region.
	RegionFromZone Rule
	// Regions and Zones rename values, after the region is derived. Renaming to ""
	// leaves the label off.
	Regions, Zones map[string]string
}

// Validate reports every problem with the policy.
func (p Policy) Validate() error {
	var errs []error
	if !slices.Contains([]Rule{"", DropLetter, DropDigits, DropDashPart}, p.RegionFromZone) {
		errs = append(errs, fmt.Errorf("topology.regionFromZone: %q is no rule; use %s, %s or %s",
			p.RegionFromZone, DropLetter, DropDigits, DropDashPart))
	}

	check := func(name string, table map[string]string) {
		for _, from := range slices.Sorted(maps.Keys(table)) {
			if !validValue(table[from]) {
				errs = append(errs, fmt.Errorf("topology.%s: %q is renamed to %q, which is not a label value; %s",
					name, from, table[from], valueRule))
			}
		}
	}
	check("regions", p.Regions)
	check("zones", p.Zones)
	return errors.Join(errs...)
}

// Apply returns the location to label a node with. An invalid region or zone is an
// error and is never repaired, because storage drivers must agree on the value.
func (p Policy) Apply(l Location) (Location, error) {
	if p.RegionFromZone != "" && l.Zone != "" {
		l.Region = p.RegionFromZone.Region(l.Zone)
		if l.Region == "" {
			return Location{}, fmt.Errorf("the rule %s finds no region in zone %q; "+
				"change the option topology.regionFromZone", p.RegionFromZone, l.Zone)
		}
	}

	region, regionErr := rename("region", l.Region, p.Regions)
	zone, zoneErr := rename("zone", l.Zone, p.Zones)
	if err := errors.Join(regionErr, zoneErr); err != nil {
		return Location{}, err
	}
	return Location{Region: region, Zone: zone}, nil
}

func rename(kind, value string, table map[string]string) (string, error) {
	if to, ok := table[value]; ok {
		value = to
	}
	if !validValue(value) {
		return "", fmt.Errorf("%s %q is not a valid label value; rename it in the table topology.%ss, "+
			"to the value that your storage driver uses", kind, value, kind)
	}
	return value, nil
}
