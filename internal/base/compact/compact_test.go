package compact

import (
	"math/rand/v2"
	"testing"
)

type field uint8

func TestATableKeepsEveryValueAsItsFieldsWiden(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var table Table[field]
	var want [][maxFields]uint64
	first := table.Add()
	for want = append(want, [maxFields]uint64{}); len(want) < 3*chunkRows; {
		table.Add()
		want = append(want, [maxFields]uint64{})
		for _, i := range []int{len(want) - 1, random.IntN(len(want))} {
			// Small values come first, so that fields widen a byte at a time.
			f, value := field(random.IntN(maxFields)), random.Uint64()>>random.IntN(65)>>max(0, 64-len(want)/100)
			table.Row(i).SetUint(f, value)
			want[i][f] = value
		}
	}
	for i, row := range want {
		for f, value := range row {
			if got := table.Row(i).Uint(field(f)); got != value {
				t.Fatalf("row %d, field %d is %d, want %d", i, f, got, value)
			}
		}
	}
	if first.Set(3, -7); table.Row(0).Int(3) != -7 || table.Len() != len(want) {
		t.Errorf("a row from before the table grew wrote %d; %d rows", table.Row(0).Int(3), table.Len())
	}
}

func TestAFieldTakesTheBytesThatItNeeds(t *testing.T) {
	var table Table[field]
	for i := range 10 * chunkRows {
		row := table.Add()
		row.Set(0, i%256)
		row.Set(1, 0)
		row.Set(2, 70_000)
	}
	for _, c := range table.chunks {
		if want := 4*chunkRows + slack; len(c.data) != want {
			t.Fatalf("a chunk has %d bytes, want %d", len(c.data), want)
		}
	}
}

func TestAnIndexFindsTheLatestRowOfEachKey(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var keys []int
	index, want := NewIndex(func(row int) int { return keys[row] }), map[int]int{}
	const distinct = 100_000
	for row := range 300_000 { // the slots give up bits to the rows twice
		keys = append(keys, random.IntN(distinct))
		index.Put(row)
		want[keys[row]] = row
	}
	for key := range distinct {
		row, there := want[key]
		if got, found := index.Find(key); found != there || found && got != row {
			t.Fatalf("key %d finds row %d (%v), want %d (%v)", key, got, found, row, there)
		}
	}
}

func TestMap(t *testing.T) {
	m := NewMap()
	m.Set(0, 5)
	m.Set(1<<63, 0)
	m.Set(0, 6)
	for key, want := range map[uint64]int{0: 6, 1 << 63: 0} {
		if got, found := m.Get(key); got != want || !found {
			t.Errorf("%d has %d (%v), want %d", key, got, found, want)
		}
	}
	if _, found := m.Get(1); found {
		t.Error("a key that was never set is found")
	}
}

func BenchmarkMap(b *testing.B) {
	m := NewMap()
	for i := 0; b.Loop(); i++ {
		m.Set(uint64(i%1_000_000), i)
	}
}
