package aws

// This file narrows the list to the cluster's instances, on the server. The mapper compares the
// tags again, and reads an instance that the list omits by its ID.

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/instancekit/instancekit/mapper"
)

// A query is the filters of one run of pages. EC2 wants all of them to match, and one value of each.
type query []types.Filter

// clusterQueries returns the queries that together find the instances with these tags. There is
// at least one. EC2 cannot be asked for one filter or another, so each of those is a query.
func clusterQueries(tags []string, anyTag bool) []query {
	var filters []types.Filter
	for _, tag := range tags {
		name, value := tagFilter(tag)
		i := slices.IndexFunc(filters, func(f types.Filter) bool { return *f.Name == name })
		if anyTag && i >= 0 {
			filters[i].Values = append(filters[i].Values, value)
		} else {
			filters = append(filters, types.Filter{Name: &name, Values: []string{value}})
		}
	}
	if !anyTag || len(filters) == 0 {
		return []query{filters}
	}

	var queries []query
	for _, filter := range filters {
		queries = append(queries, query{filter})
	}
	return queries
}

// tagFilter takes "key" or "key=value". For an empty value, it leaves the value to the mapper.
func tagFilter(tag string) (name, value string) {
	key, value, _ := strings.Cut(tag, "=")
	if value == "" {
		return "tag-key", escapeFilter.Replace(key)
	}
	return "tag:" + key, escapeFilter.Replace(value)
}

// List reads the pages of each query in turn. A token is the query's index, a colon and EC2's token.
func (b backend) List(ctx context.Context, o mapper.ListOptions) ([]*types.Instance, string, error) {
	prefix, token, _ := strings.Cut(cmp.Or(o.Token, "0:"), ":")
	index, err := strconv.Atoi(prefix)
	if err != nil {
		return nil, "", err
	}

	found, next, err := b.page(ctx, token, b.queries[index]...)
	if next == "" {
		index++
	}
	if err != nil || index == len(b.queries) {
		return found, "", err
	}
	return found, strconv.Itoa(index) + ":" + next, nil
}
