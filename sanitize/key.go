package sanitize

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/tokentape/tokentape/internal/storage/atomicfile"
	"github.com/tokentape/tokentape/internal/storage/textfile"
)

const minKeyLength = 32

// Key is the secret behind every hash and pseudonym. Traces share prefixes and
// sessions only if they were made with the same one. Whoever holds it can
// confirm a guess at a prompt, so keep it apart from the traces.
type Key struct {
	// Behind a pointer, so that printing a struct that holds a Key shows no secret.
	secret *string
}

// NewKey returns a random key that lives only in memory.
func NewKey() Key { return Key{secret: new(randomSecret())} }

func randomSecret() string {
	var secret [32]byte
	_, _ = rand.Read(secret[:]) // documented never to fail
	return hex.EncodeToString(secret[:])
}

// ParseKey makes a key from random text of at least 32 characters, such as the
// output of "openssl rand -hex 32". Space around it is ignored.
func ParseKey(text string) (Key, error) {
	// Not decoded: the bytes are the secret, and others would share no prefix with earlier traces.
	text = strings.TrimSpace(strings.TrimPrefix(text, textfile.Mark))
	if len(text) < minKeyLength {
		return Key{}, fmt.Errorf("a key needs at least %d characters; make one with 'openssl rand -hex 32'", minKeyLength)
	}
	return Key{secret: &text}, nil
}

// LoadKey reads a key file, and first creates it with a random key if there is none.
func LoadKey(path string) (Key, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		// Read it back even after a failure: another replica may have won the race.
		createErr := createKeyFile(path)
		if text, err = os.ReadFile(path); err != nil && createErr != nil {
			err = createErr
		}
	}
	if err != nil {
		return Key{}, fmt.Errorf("key file: %w", err)
	}
	key, err := ParseKey(string(text))
	if err != nil {
		return Key{}, fmt.Errorf("key file %s: %w", path, err)
	}
	return key, nil
}

func createKeyFile(path string) error {
	f, err := atomicfile.Create(path, false)
	if err != nil {
		return err
	}
	defer f.Abort()
	if _, err := fmt.Fprintln(f, randomSecret()); err != nil {
		return err
	}
	return f.Commit()
}

// IsZero reports whether k is the zero Key, which sanitizes nothing.
func (k Key) IsZero() bool { return k.secret == nil }

// derive gives each purpose a key of its own.
func (k Key) derive(purpose string) [2]uint64 {
	mac := hmac.New(sha256.New, []byte(*k.secret))
	mac.Write([]byte("tokentape " + purpose))
	sum := mac.Sum(nil)
	return [2]uint64{binary.BigEndian.Uint64(sum), binary.BigEndian.Uint64(sum[8:])}
}
