package capture

import (
	"testing"

	"github.com/tidwall/gjson"
)

func TestSteeringHeadersReachTheRecord(t *testing.T) {
	g := newRig(t, wellBehaved)
	g.chat(`{"messages":[{"role":"user","content":"hi"}],"logit_bias":{"1":1}}`, "X-Vllm-Priority", "4", "X-Data-Parallel-Rank", "1")
	record := g.record()
	equal(t, "priority", gjson.GetBytes(record.Body, "priority").Raw, "4")
	equal(t, "left out", string(record.LeftOut), `{"headers/x-data-parallel-rank":true,"logit_bias":true}`)
}
