package capture

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tokentape/tokentape/internal/privacy/class"
)

// maxNames bounds the classes of one recording, and its replicas.
const maxNames = 1000

// A classifier decides each record's class and replica. Only the recorder's worker uses it.
type classifier struct {
	from       string
	pseudonyms class.Pseudonyms
	names      map[string]string // the operator's, by pseudonym

	classes, replicas map[string]bool

	namesFit bool // some request had one of them
	unnamed  int
}

// namesPatience is how many requests may lack a name before that is worth a warning.
const namesPatience = 20

func newClassifier(cfg Config) (c *classifier, err error) {
	c = &classifier{from: cfg.ClassFrom, classes: map[string]bool{}, replicas: map[string]bool{}}
	if c.pseudonyms, err = class.NewPseudonyms(cfg.Key); err != nil || cfg.ClassNames == "" {
		return c, err
	}
	if c.names, err = c.pseudonyms.ReadNames(cfg.ClassNames, cfg.ClassFrom); err != nil {
		return nil, fmt.Errorf("class names: %w", err)
	}
	return c, nil
}

func (cfg *Config) checkClasses() error {
	switch from := cfg.ClassFrom; {
	case from != "" && from != class.FromKey && from != class.FromUser && from != class.FromAgent:
		return errors.New("a class can be taken from api-key, user or user-agent")
	case cfg.ClassNames != "" && from != class.FromKey && from != class.FromUser:
		return errors.New("class names are for pseudonyms, so the class must be taken from api-key or user")
	}
	return cmp.Or(checkHeaderName("class", cfg.ClassHeader), checkHeaderName("replica", cfg.ReplicaHeader))
}

func headerClass(h http.Header, name string) string {
	values := h.Values(name)
	switch {
	case len(values) == 0:
		return ""
	case class.IsName(values[0]):
		return values[0]
	default:
		return class.Other
	}
}

// classOf prefers the class that the client gave.
func (c *classifier) classOf(o *observation, body []byte, log *notices) string {
	name := o.class
	if name == "" {
		name = c.derive(o, body)
		if chosen, named := c.names[name]; named {
			c.namesFit = true
			return chosen
		}
		if c.unnamed++; len(c.names) > 0 && !c.namesFit && c.unnamed >= namesPatience {
			log.warnOnce("no request so far has a pseudonym from the file of class names; was it made with another key?")
		}
		if name != "" && !c.classes[name] && c.mayBeGuessed(o.status) {
			return class.Other
		}
	}
	if !admitName(c.classes, name) {
		log.warnOnce("there are too many classes; further ones are recorded as "+class.Other, "limit", maxNames)
		return class.Other
	}
	return name
}

// mayBeGuessed keeps keys that the server never took from using the classes up.
func (c *classifier) mayBeGuessed(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden || !accepted(status) && len(c.classes) >= maxNames/10
}

func (c *classifier) derive(o *observation, body []byte) string {
	switch c.from {
	case class.FromKey:
		return c.pseudonyms.Of(c.from, cmp.Or(o.credentials[:]...))
	case class.FromUser:
		return c.pseudonyms.Of(c.from, class.UserOf(body))
	case class.FromAgent:
		return class.OfAgent(o.agent)
	}
	return ""
}

// replicaOf returns the router's own name for it, which sanitizing replaces.
func (c *classifier) replicaOf(o *observation, log *notices) string {
	if !admitName(c.replicas, o.replica) {
		log.warnOnce("the replica header has too many values, so it may not name replicas; further ones are not recorded", "limit", maxNames)
		return ""
	}
	return o.replica
}

func admitName(known map[string]bool, name string) bool {
	if name != "" && len(known) < maxNames {
		known[name] = true
	}
	return name == "" || known[name]
}

// maxHeaderValue is how much of a User-Agent or a replica's name is held.
const maxHeaderValue = 256

func shortValue(h http.Header, name string) string {
	value := h.Get(name)
	return strings.Clone(value[:min(len(value), maxHeaderValue)])
}
