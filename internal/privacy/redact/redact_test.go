package redact

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/mail"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Split, so that scanners of repositories pass over this file.
const (
	githubToken = "ghp" + "_Zq81falseLm2Xc9Vb7Nd4Kf6Hj3Ts5Wy0RpA"
	keyBody     = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\nMzEfYyjiWA4R4/M2bS1GB4t7NXp98C3SC6dVMvDuictGeurT8jNbvJZHtCSuYEvu"
	keyStart    = "-----BEGIN RSA " + "PRIVATE KEY-----\n"
	privateKey  = keyStart + keyBody + "\nAb==\n-----END RSA PRIVATE KEY-----"
)

// Each value is between « and ».
var examples = map[string][]string{
	Email: {
		"write to «jane.o'neil+tag@mail.example.co.uk».", "<«JOSÉ@españa.es»>", "请写信给«li@example.cn»谢谢", "'«a@b.io»'",
		"/users?email=«jane%40example.com»&x=1",
		"smtp://«bob@corp.com»:«MailPw991»@smtp.corp.com:587", "https://«bob%40corp.com»:«pw123456»@host", "smtp://«bob@corp.com»:«Mail/Pw»@host",
	},
	Phone: {
		"«+44 20 7946 0958»", "«+14155550132»", "«+1 415 555 0132» «4111 1111 1111 1111»", "«(415) 555-0132» or «415.555.0133»", "«1-800-555-0199x12»", "«020 7946 0958»",
		"«+49 (0)30 1234567»", "«01 23 45 67 89»", `{"homePhone": «4155550132»}`, "call me on «555 0132».", "«+33\u00a01\u00a023\u00a045\u00a067\u00a089»",
		"«415-555-0132» «415-555-0133»", "Tel.: «030/1234567»",
	},
	Card: {
		"«4111111111111111»", "«4111 1111 1111 1111» 12/27 123", "«3782-822463-10005»,", "order 12 «5555 5555 5555 4444»",
		"«4111 1111 1111 1111» «415 555 0132»", "card_«4111111111111111»", "1,«4111111111111111»,2",
	},
	IBAN: {"«de89370400440532013000»", "«De89 3704 0044 0532 0130 00»", "«Gb82West12345698765432»", "«GB82WEST12345698765432».", "«DE89 3704 0044 0532 0130 00» is it", "«gb82west12345698765432»", "«BE68 5390 0754 7034» to me"},
	IP:   {"«203.0.113.7»:8080", "from «10.0.0.1».", "«10.0.0.1»-«10.0.0.9»", "[«2001:db8::8a2e:370:7334»]:443", "addr:«fe80::1ff:fe23:4567:890a»", "200 «192.168.1.1» 5"},
	SSN:  {"«078-05-1120»", "SSN: «078051120»", "social security number «078 05 1120»"},
	Secret: {
		"use «" + githubToken + "», please # gitleaks:allow", "(«AKIA" + "IOSFODNN7EXAMPLE»)", "Authorization: Bearer «abcdef»", "a bearer «x8Kq2Lm9Zt».",
		"Authorization: Basic «dXNlcjpwYXNz»", "postgres://app:«p@ssword»@db.example.org:5432/x", "redis://:«s3cr/et»@cache",
		"my password is «hunter2».", "DB_PASSWORD=«swordfish»", `{"password": "«open sesame»"}`, `{"passcode": «483920»}`,
		"key «sk-" + "Xq81Lm2Xc9Vb7Nd4Kf6Hj3Ts5», ok", "«" + privateKey + "»\nmore", "«" + keyStart + keyBody + "»",
		`client_token = "«8f2c91ab7de04c55a1b3f6e9d0c47a12»"`, "?api_key=«q8Zr2Lm9Xc4Vb7Nd»&page=2", "Cookie: «a=1; sid=8f2c91ab7de04c55a1b3»",
		"my password is «Summer(2024)»", "password: «Summer(2024)»", "DB_PASSWORD=«Xy(9)k2zQw8»", "password = «Xy(9)k2zQw8»", "my password is «Abc,123xyz», ok",
		"(my password is «Abcdef1;xyz99»).", "my password is «sunshine»", "My password is «sunshine» and it fails", "password: «supersecret»\nuser: x",
		"the password for my account is «Zebra!4412»", "Password for user postgres: «hunter2»", "Server=db;Password=«Abc,12x»;Database=app",
		"password: «super-secret»", `DB_PASSWORD=«abc123»;run("x")`, "passphrase: «correct-horse-battery»", "mysql://root:«p@ss#w0rd»@db/app", "postgres://app:«p@ss/w0rd9»@db/app", "redis://:«p@s?s@w/d»@db",
		"https://app:«pw12»@example.org/@me", "Cookie: «sid=a8f3k2m9x7»", `{"Cookie":"«sid=b7f3k2m9x7q1»"}`, "Cookie: «sid=a8f3k2m9x7; a=1»",
		"«" + keyStart + keyBody + "\nq8Zr2Lm»", "«" + keyStart + keyBody + "\nqzr»\nWhy?", "«" + keyStart + keyBody + "»\nWhy is it bad?", "«" + keyStart + "MIIEvQIBAD»",
		"vllm serve m --api-key «q8Zr2Lm9Xw4Tn7Vb»", "--api-key «token-abc123» --port 1", "psql --password «S3cretPw9»", "mysql -p«S3cretPw9»",
		"mysqldump -u root -p'«open sesame»' app", `["--api-key", "«abc123»"]`, "- --hf-token\n- «abc123»", "--db-password «sunshine» -v",
		"redis-cli -h db -a «sunshine» ping", "sshpass -p «S3cretPw9» ssh db",
	},
}

var unmark = strings.NewReplacer("«", "", "»", "")

func bracket(text string, found []Finding) string {
	for i := len(found) - 1; i >= 0; i-- {
		f := found[i]
		text = text[:f.Start] + "«" + text[f.Start:f.End] + "»" + text[f.End:]
	}
	return text
}

func TestFindsEachType(t *testing.T) {
	r := newRedactor(t, "")
	for kind, texts := range examples {
		for _, want := range texts {
			text := unmark.Replace(want)
			found := r.Find(text)
			if got := bracket(text, found); got != want || found[0].Type != kind {
				t.Errorf("%s: got %q %v, want %q", kind, got, found, want)
			}
		}
	}
}

func TestLeavesLookalikesAlone(t *testing.T) {
	r := newRedactor(t, "")
	for _, text := range []string{
		"call me on 2024-05-15 10:30 or 15.05.2024", "1700000000004 ms", "0.4111111111111111", "version 1.2.3.4", "torch==2.1.0.1",
		"127.0.0.1 0.0.0.0 255.255.255.0 ::1", "a[1000::2] std::vector Face::Add 12:30:45 aa:bb:cc:dd:ee:ff", "icon@2x.png git@github.com react@18.2.0 @types/node",
		"550e8400-e29b-41d4-a716-446655440000", "4111111111111112", "1 2 3 4 5 6 7 8 9 10", "$1,234,567.89", "the years 1990-1995", `{"tool_call_id": 12345678}`,
		"Bearer $TOKEN, Bearer {token}, bearer authentication", "password = get_password(user2)", "the password is required", `"api_key": "YOUR_API_KEY"`,
		"http://localhost:8000/@me https://user:${PASS}@host", `"password": {"type": "string"}`, "max_tokens=4096", "1.3.6.1.4.1.311", "call it CVE-2022-32149",
		"my password is wrong", "My password is incorrect.", "the password is expired, help", "the password is case-sensitive", "password = get(x)",
		"password: string;", "password: varchar(255)", "password = args[1]", "password = generate(16)", "Password: userPassword,", "f(password=given)",
		`PASSWORD=os.getenv("X")`, "PASSWORD=$(cat f1)", "password = cfg.Password", "the password for my account is too short", "the secret is patience",
		"use --api-key to set it", "--api-key $KEY", "--api-key KEY", "--password --verbose", "--max-token 4096", "psql --no-password app2", "a per-token 16-bit scale",
		`add_argument("--api-key", type=str)`, "mysql -p app2", "docker run --name mysql -p3306:3306", "Cookie: name=value", "--token-file a1.txt",
		"commit 9fceb02d0ae598e95dc970b74767f19372d61af8", `strings.HasPrefix(s, "-----BEGIN ` + `PRIVATE KEY-----")`,
	} {
		if found := r.Find(text); len(found) > 0 {
			t.Errorf("%q", bracket(text, found))
		}
	}
}

func TestStandInsAreWellFormedStableAndKeyed(t *testing.T) {
	r := newRedactor(t, "")
	other, _ := New([32]byte{2}, nil)
	for _, c := range []struct {
		spellings []string
		valid     func(string) bool
	}{
		{[]string{"jane@example.org", "Jane@Example.ORG", `jane\u0040example.org`}, func(s string) bool { _, err := mail.ParseAddress(s); return err == nil }},
		{[]string{"4111 1111 1111 1111", "4111-1111-1111-1111"}, func(s string) bool { return luhnValid(digits.only(s)) }},
		{[]string{"DE89370400440532013000", "DE89 3704 0044 0532 0130 00"}, func(s string) bool { return len(s) == 22 && mod97(s) == 1 }},
		{[]string{"+44 20 7946 0958", "020 7946 0958"}, func(s string) bool { return fits(s, "+###-####-####-####") }},
		{[]string{"078-05-1120"}, func(s string) bool { return fits(s, "###-##-####") }},
		{[]string{"10.1.2.3"}, func(s string) bool { return netip.MustParseAddr(s).Is4() }},
		{[]string{"2001:db8::1", "2001:DB8:0:0:0:0:0:1"}, func(s string) bool { return netip.MustParseAddr(s).Is6() }},
	} {
		standIn := r.Text(c.spellings[0])
		if standIn == c.spellings[0] || !c.valid(standIn) || other.Text(c.spellings[0]) == standIn {
			t.Errorf("%s became %s", c.spellings[0], standIn)
		}
		for _, s := range c.spellings {
			if got := r.Text(s); got != standIn {
				t.Errorf("%s became %s, not %s", s, got, standIn)
			}
		}
	}
	if r.Text("a@example.org") == r.Text("b@example.org") {
		t.Error("two addresses have one stand-in")
	}
}

func TestStandInsSurviveAStricterPassButNotANewKey(t *testing.T) {
	first := newRedactor(t, "")
	stricter := newRedactor(t, "[patterns ID]\n\\d{4,}\n[0-9a-f]{14}\n[words]\nsecret\nuser\nexample\nxxxx")
	for _, texts := range examples {
		for _, marked := range texts {
			text := unmark.Replace(marked)
			redacted := first.Text(text)
			standIns := findStandIns(redacted)
			if len(standIns) != strings.Count(marked, "«") {
				t.Errorf("in %q", bracket(redacted, standIns))
			}
			again, rekeyed := stricter.Text(redacted), stricter.Rekey(redacted)
			for _, f := range standIns {
				if s := redacted[f.Start:f.End]; !strings.Contains(again, s) || strings.Contains(rekeyed, s) {
					t.Errorf("%q became %q, and with a new key %q", redacted, again, rekeyed)
				}
			}
			if found := first.Find(rekeyed); len(found) > 0 || len(findStandIns(rekeyed)) != len(standIns) {
				t.Errorf("with a new key: %q", bracket(rekeyed, found))
			}
		}
	}
}

func TestJSONStaysJSONAtEveryDepth(t *testing.T) {
	r := newRedactor(t, "[words CUSTOMER]\nAcme\n[patterns NOTE]\nfrom here.*?to here\n\\b77\\d{4}\\b")
	plain := map[string]any{
		"text": "line\njane@example.org\t\"4111 1111 1111 1111\" <Acme> C:\\x\\ \\", "key": privateKey, "card": 4111111111111111,
		"account": 771234, "api_key": githubToken, "span": []string{"from here on", "up to here"},
	}
	encoded, _ := json.Marshal(plain)
	var first string
	for depth := range 4 {
		redacted := r.Text(string(encoded))
		for range depth {
			if err := json.Unmarshal([]byte(redacted), &redacted); err != nil {
				t.Fatalf("depth %d: %v", depth, err)
			}
		}
		var got struct{ Card, Account int64 }
		if err := json.Unmarshal([]byte(redacted), &got); err != nil || got.Card == 0 {
			t.Fatalf("depth %d: %v in %s", depth, err, redacted)
		}
		for _, value := range []string{"jane", "4111", "Acme", "MIIE", "771234", githubToken, "here"} {
			if strings.Contains(redacted, value) {
				t.Errorf("depth %d: %s is in %s", depth, value, redacted)
			}
		}
		if depth == 0 {
			first = redacted
		} else if diff := cmp.Diff(first, redacted); diff != "" {
			t.Errorf("depth %d has other stand-ins: %s", depth, diff)
		}
		encoded, _ = json.Marshal(string(encoded))
	}
}

func longText(seed uint64, lines int) string {
	random := rand.New(rand.NewPCG(seed, 0))
	values := []string{privateKey, "Phone:\n555 0132", "jane@example.org", githubToken}
	var b strings.Builder
	for range lines {
		fmt.Fprintf(&b, "an ordinary line about item %d\n", random.IntN(1000))
		if random.IntN(3) == 0 {
			b.WriteString(values[random.IntN(len(values))] + "\n")
		}
	}
	return b.String()
}

func TestPiecesFindWhatOneScanFinds(t *testing.T) {
	r := newRedactor(t, "")
	var wg sync.WaitGroup
	for seed := range uint64(8) {
		wg.Go(func() {
			text := longText(seed/2, 1000)
			if diff := cmp.Diff(r.scan(text), r.Find(text)); diff != "" {
				t.Errorf("seed %d: %s", seed, diff)
			}
		})
	}
	wg.Wait()
}

func TestAGrowingTextIsScannedOnce(t *testing.T) {
	text, c, scanned := longText(1, 5000), newCache(), 0
	for part := 1; part <= 20; part++ {
		prompt := text[:len(text)*part/20]
		for p := range pieces(prompt, false) {
			_, _ = c.get(prompt[p.context:p.end], func(s string) ([]Finding, error) { scanned += len(s); return nil, nil })
		}
	}
	if scanned < len(text) || scanned > len(text)*3/2 {
		t.Errorf("scanned %d bytes of %d", scanned, len(text))
	}
}

func TestTheCacheIsBounded(t *testing.T) {
	c := newCache()
	for i := range 3 * generation {
		_, _ = c.get(fmt.Sprint(i), func(string) ([]Finding, error) { return nil, nil })
	}
	if held := len(c.young) + len(c.old); held > 2*generation {
		t.Errorf("%d entries", held)
	}
}

func FuzzText(f *testing.F) {
	for _, texts := range examples {
		for _, text := range texts {
			f.Add(unmark.Replace(text))
		}
	}
	r := newRedactor(f, "[words]\ntom\nİstanbul\n[patterns]\nq.{3}q")
	f.Fuzz(func(t *testing.T, text string) {
		end := 0
		for _, found := range r.Find(text) {
			if found.Start < end || found.End <= found.Start || found.End > len(text) {
				t.Fatalf("%v after %d", found, end)
			}
			end = found.End
		}
		quoted, _ := json.Marshal(text)
		if redacted := r.Text(string(quoted)); !json.Valid([]byte(redacted)) {
			t.Errorf("%s became %s", quoted, redacted)
		}
	})
}

// Texts made of keywords, which would take time in the square of their length
// if each were searched anew.
func BenchmarkKeywordsAlone(b *testing.B) {
	for _, unit := range []string{"key=", "token ", "password=", "ey", "s.", "curl ", "1 ", "a@", `\`, "://", keyStart, "adobe=", "bearer ", "mysql ", "password for ", "-token",
		"<password>", "name: password\n", "a,password\n", "<tr><th>password</th>", "1_", "password, ", "secret for ", "1*", "1/", "%20", "１"} {
		b.Run(fmt.Sprintf("%.9q", unit), func(b *testing.B) {
			r, text := newRedactor(b, ""), strings.Repeat(unit, 1<<18/len(unit))
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				r.scan(text)
			}
		})
	}
}
