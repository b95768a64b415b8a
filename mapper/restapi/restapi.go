// Package restapi reads JSON from a cloud's HTTP API, and turns its replies into the errors
// that the mapper acts on.
package restapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/instancekit/instancekit/mapper"
)

const maxBody = 256 << 20

// Client is a cloud's API, for a backend without an SDK.
type Client struct {
	// Endpoint is the base URL.
	Endpoint string
	// Token is the credential. It never appears in an error.
	Token string
	// TokenHeader is the header that carries the token. The default is Authorization, with
	// "Bearer " before the token.
	TokenHeader string
	// Transport defaults to http.DefaultTransport.
	Transport http.RoundTripper
	// Secret, if set, is used in place of Token, and may be rotated.
	Secret *Secret
}

// Validate reports a missing token or an unusable endpoint, so that start-up can stop.
func (c Client) Validate() error {
	_, err := c.base()
	return err
}

func (c Client) base() (*url.URL, error) {
	base, err := url.Parse(c.Endpoint)
	if err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https") || base.User != nil {
		return nil, errors.New("endpoint: it is not a plain URL; write it like https://api.example.com/v1")
	}
	if _, err := c.token(); err != nil {
		return nil, err
	}
	return base, nil
}

func (c Client) secret() *Secret {
	if c.Secret != nil {
		return c.Secret
	}
	return &Secret{values: []string{c.Token}}
}

func (c Client) token() (string, error) {
	token := c.secret().Value()
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("token: it is empty, or has a space or an unprintable character; copy it again")
	}
	return token, nil
}

// HTTPClient returns a client for an SDK, which sends the current token with every request.
// It follows no redirect, which would take the token elsewhere.
func (c Client) HTTPClient() *http.Client {
	return &http.Client{
		Transport:     tokenTransport{c},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type tokenTransport struct{ client Client }

func (t tokenTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := t.client.token()
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // A RoundTripper must close it, also when it fails.
		}
		return nil, err
	}

	request = request.Clone(request.Context())
	if t.client.TokenHeader == "" {
		request.Header.Set("Authorization", "Bearer "+token)
	} else {
		request.Header.Set(t.client.TokenHeader, token)
	}

	if t.client.Transport == nil {
		return http.DefaultTransport.RoundTrip(request)
	}
	return t.client.Transport.RoundTrip(request)
}

// Get reads the JSON at a path below the endpoint. Each element of path is one segment, and
// is escaped. query may be nil. Its errors are those of [Classify].
//
// It follows no redirect, which would take the token elsewhere.
func Get[T any](ctx context.Context, c Client, query url.Values, path ...string) (T, error) {
	var zero T
	request, err := c.newRequest(ctx, query, path)
	if err != nil {
		return zero, err
	}

	response, err := c.HTTPClient().Do(request)
	if err != nil {
		return zero, c.secret().Classify(nil, err)
	}
	defer response.Body.Close()

	value, err := decode[T](response)
	if err != nil {
		return zero, c.secret().Classify(response, fmt.Errorf("GET %s: %w", request.URL, err))
	}
	return *value, nil
}

func (c Client) newRequest(ctx context.Context, query url.Values, path []string) (*http.Request, error) {
	target, err := c.base()
	if err != nil {
		return nil, err
	}
	for _, segment := range path {
		if strings.Trim(segment, ".") == "" {
			return nil, fmt.Errorf("the path %q has an empty or dotted segment; check the IDs in the config", path)
		}
		target = target.JoinPath(url.PathEscape(segment))
	}
	target.RawQuery = query.Encode()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}

	request.Header.Set("Accept", "application/json")
	return request, nil
}

// decode reads the JSON of a 200 response. Any other status is an error that quotes the body.
func decode[T any](response *http.Response) (*T, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", response.Status, body)
	}
	if err != nil {
		return nil, err
	}

	var value *T
	if err := json.Unmarshal(body, &value); err != nil {
		return nil, err
	}
	if value == nil {
		return nil, errors.New("the reply is null")
	}
	return value, nil
}

// Classify turns the error of an HTTP request, and its response if there was one, into the
// mapper's terms. It is for an SDK that gives both. A nil error stays nil.
//
// A 404 is [mapper.ErrNotFound], but only with a JSON body: a proxy's page says nothing about
// a server. A 429 is [mapper.Throttled], for as long as Retry-After or RateLimit-Reset says, and
// so is a 503 that has Retry-After. The text is cut short, and token is taken out of it.
func Classify(response *http.Response, err error, token string) error {
	return classify(response, err, []string{token})
}

func classify(response *http.Response, err error, tokens []string) error {
	if err == nil {
		return nil
	}

	text := err.Error()
	for _, token := range tokens {
		if token != "" {
			text = strings.ReplaceAll(text, token, "[token]")
		}
	}
	text = strings.Join(strings.Fields(fmt.Sprintf("%.500s", text)), " ")

	clean := &cleanError{text: text, err: err}
	if response == nil {
		return clean
	}

	clean.status = response.StatusCode
	switch {
	case response.StatusCode == http.StatusNotFound && strings.Contains(response.Header.Get("Content-Type"), "json"):
		clean.err = errors.Join(mapper.ErrNotFound, err)
	case response.StatusCode == http.StatusTooManyRequests,
		response.StatusCode == http.StatusServiceUnavailable && response.Header.Get("Retry-After") != "":
		return mapper.Throttled(clean, retryAfter(response.Header))
	}
	return clean
}

// cleanError has no Unwrap, so that no logger can reach the text with the token.
type cleanError struct {
	text   string
	err    error
	status int // 0 if there was no reply
}

func (e *cleanError) Error() string        { return e.text }
func (e *cleanError) Is(target error) bool { return errors.Is(e.err, target) }

// As gives out only a network's error, which has addresses and nothing of the request.
func (e *cleanError) As(target any) bool {
	network, ok := target.(**net.OpError)
	return ok && errors.As(e.err, network)
}

// HTTPStatusCode lets the mapper fit its advice to the reply.
func (e *cleanError) HTTPStatusCode() int { return e.status }

// retryAfter returns how long the headers ask us to wait, or 0 if they do not say.
func retryAfter(header http.Header) time.Duration {
	for _, name := range []string{"Retry-After", "RateLimit-Reset"} {
		text := header.Get(name)
		if date, err := http.ParseTime(text); err == nil {
			return time.Until(date)
		}
		if n, err := strconv.ParseInt(text, 10, 40); err == nil {
			if n > 1e9 { // No wait is 30 years long, so this is a Unix time.
				return time.Until(time.Unix(n, 0))
			}
			return time.Duration(max(n, 0)) * time.Second
		}
	}
	return 0
}
