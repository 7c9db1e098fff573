package sanitize_test

import (
	"fmt"
	"log"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/sanitize"
)

func Example() {
	// A real key is random: see LoadKey.
	key, err := sanitize.ParseKey("an example key, which is no secret")
	if err != nil {
		log.Fatal(err)
	}
	sanitizer, err := sanitize.New(key, "shape")
	if err != nil {
		log.Fatal(err)
	}
	safe := sanitizer.Record(&format.Record{
		Kind: "request", API: "chat", Model: "small",
		Body: []byte(`{"model":"small","user":"u-1207","messages":[{"role":"user","content":"Where is order 5531?"}]}`),
	})
	fmt.Println(string(safe.Body))
	// Output: {"model":"small","messages":[{"role":"user","content":"9:9sh6wUA0uJRAPCPtRwv6cA"}]}
}
