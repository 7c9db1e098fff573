package parquetfile

import "encoding/binary"

// A cursor walks bytes that may be damaged. Once bad, it yields zeros.
type cursor struct {
	rest    []byte
	bad     bool
	structs int
}

func (c *cursor) take(n uint64) (p []byte) {
	if c.bad = c.bad || n > uint64(len(c.rest)); !c.bad {
		p, c.rest = c.rest[:n], c.rest[n:]
	}
	return p
}

func (c *cursor) next() byte {
	if p := c.take(1); len(p) == 1 {
		return p[0]
	}
	return 0
}

func (c *cursor) varint() uint64 {
	v, n := binary.Uvarint(c.rest)
	if c.bad = c.bad || n <= 0; c.bad {
		return 0
	}
	c.rest = c.rest[n:]
	return v
}

// prefixed takes bytes that follow their 32-bit length.
func (c *cursor) prefixed() []byte {
	if p := c.take(4); len(p) == 4 {
		return c.take(uint64(binary.LittleEndian.Uint32(p)))
	}
	return nil
}

// Types of Thrift's compact protocol, in which Parquet's metadata is written.
const (
	thriftTrue = iota + 1
	thriftFalse
	thriftByte
	thriftInt16
	thriftInt32
	thriftInt64
	thriftDouble
	thriftBinary
	thriftList
	thriftStruct = 12
)

// thriftLength returns the length of the struct that data begins with, if all
// that it declares is there.
func thriftLength(data []byte) (n int, ok bool) {
	c := cursor{rest: data}
	c.skipThrift(thriftStruct, 0)
	return len(data) - len(c.rest), !c.bad
}

func (c *cursor) skipThrift(kind byte, depth int) {
	const maxDepth, maxStructs = 32, 1 << 21
	c.bad = c.bad || depth > maxDepth || c.structs > maxStructs
	switch kind {
	case thriftTrue, thriftFalse, thriftByte:
		c.next()
	case thriftInt16, thriftInt32, thriftInt64:
		c.varint()
	case thriftDouble:
		c.take(8)
	case thriftBinary:
		c.take(c.varint())
	case thriftList:
		head := c.next()
		size := uint64(head >> 4)
		if size == 15 {
			size = c.varint()
		}
		for ; size > 0 && !c.bad; size-- {
			c.skipThrift(head&15, depth+1)
		}
	case thriftStruct:
		c.structs++
		for head := c.next(); head != 0; head = c.next() {
			if head>>4 == 0 {
				c.varint() // the field's id
			}
			if kind := head & 15; kind != thriftTrue && kind != thriftFalse {
				c.skipThrift(kind, depth+1)
			}
		}
	default:
		c.bad = true
	}
}
