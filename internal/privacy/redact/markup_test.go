package redact

import (
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"strings"
	"testing"
	"unicode/utf16"
)

// In each form, NAME is a label and VALUE what it labels.
var labelledForms = []string{
	"<db><NAME>VALUE</NAME></db>", "<a:NAME type=\"text\">\n  VALUE\n</a:NAME>", "<NAME><![CDATA[VALUE]]></NAME>", "<NAME><value>VALUE</value></NAME>",
	`<NAME value="VALUE"/>`, `<db user="ci" NAME='VALUE'/>`, `<add key="NAME" value="VALUE" />`, `<add value="VALUE" key="NAME"/>`,
	`<input name="NAME" class="wide" value="VALUE">`, `<entry key="NAME">VALUE</entry>`, "<property>\n  <name>NAME</name>\n  <value>VALUE</value>\n</property>",
	"<p><value>VALUE</value><name>NAME</name></p>", "<key>NAME</key>\n<string>VALUE</string>", "<b>NAME:</b> <code>VALUE</code><br>", "<dt>NAME</dt><dd>VALUE</dd>",
	`<tr><th>NAME</th><td class="a b">VALUE</td></tr>`, "<table><tr><th>User</th><th>NAME</th></tr>\n<tr><td>a</td><td></td></tr><tr><td>b</td><td><b>VALUE</b></td></tr></table>",
	"**NAME:** VALUE", "- **NAME**: `VALUE`", "*NAME*: **VALUE**.", "__NAME__ = VALUE", "`NAME`: VALUE", "`NAME:` VALUE", "[b]NAME:[/b] [i]VALUE[/i]", "NAME: ~~VALUE~~",
	"| NAME | VALUE |", "|**NAME**|`VALUE`|", "| NAME: | VALUE |", "│ NAME │ VALUE │", "| User | NAME | Role |\n|---|---|---|\n| a | - | x |\n| b | VALUE | y |",
	"user,NAME,role\n\"Doe, J\",VALUE,admin\n", "user\tNAME\nci\tVALUE", "NAME:\n```text\nVALUE\n```", "NAME: >-\n  VALUE\nuser: ci", "NAME:\n  VALUE",
	`{"name": "NAME", "value": "VALUE"}`, `[{"value":"VALUE","name":"NAME"},{"value":"other","name":"x"}]`, `{'Key': 'NAME', 'Type': 'text', 'Value': 'VALUE'}`,
	"- name: NAME\n  value: VALUE\n- name: x", "- value: \"VALUE\"\n  name: NAME", "ParameterKey=NAME,ParameterValue=VALUE", `{"NAME": {"value": "VALUE"}}`,
	`<label for="p">NAME</label><input id="p" value="VALUE">`, `NAME: <input type="text" value="VALUE">`, `NAME\=VALUE`, `\*\*NAME\*\*: VALUE`,
	`config["NAME"] = "VALUE"`, "NAME (staging): VALUE", "[NAME]: VALUE", "NAME: “VALUE”", "NAME：「VALUE」",
	"\x1b[1;32mNAME\x1b[0m: \x1b[31mVALUE\x1b[m\x1b[K", `\033[1mNAME:\033[0m VALUE`, "我的NAME：VALUE，请保密",
}

// These tie a value to its label too loosely for a token, which may be anything.
var looseForms = []string{
	"NAME - VALUE", "NAME → VALUE", "NAME ..... VALUE", "**NAME** VALUE", "## NAME\n\nVALUE\n", `set("NAME", "VALUE")`, "【NAME】VALUE", "我的NAME是VALUE请保密", "NAMEはVALUEです。",
	`<span class="k">NAME</span><span class="p">:</span> <span class="s">VALUE</span>`, `\textbf{NAME:} \emph{VALUE}`, "'''NAME:''' VALUE", "==NAME==: VALUE", "|| NAME || VALUE ||",
	"NAME: [VALUE](#a)", "NAME: (VALUE)", "NAME: <VALUE>", "NAME: <!-- new --> VALUE", "NAME:: VALUE", "NAME; VALUE", "- NAME:\n  - VALUE", "NAME\n-----\nVALUE",
	`NAME: str = """VALUE"""`, `NAME <- b'VALUE'`, "NAME: !!str &a VALUE", `{"NAME": {"S": ["VALUE"]}}`, "name=\"NAME\"\r\n\r\nVALUE\r\n--x", "The NAME for db.example is **VALUE**.",
}

func widen(text string) string {
	return strings.Map(func(r rune) rune {
		if r > ' ' && r <= '~' {
			return r - '!' + '！'
		}
		return r
	}, text)
}

func quoteASCII(text string) string {
	quoted, _ := json.Marshal(text)
	var b strings.Builder
	for _, unit := range utf16.Encode([]rune(string(quoted))) {
		if unit < 0x80 {
			b.WriteRune(rune(unit))
		} else {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

var encodings = map[string]func(string) string{
	"plain":        func(s string) string { return s },
	"JSON":         quoteASCII,
	"JSON twice":   func(s string) string { return quoteASCII(quoteASCII(s)) },
	"URL":          url.PathEscape,
	"URL twice":    func(s string) string { return url.PathEscape(url.PathEscape(s)) },
	"HTML":         html.EscapeString,
	"full width":   widen,
	"zero width":   func(s string) string { return strings.Join(strings.Split(s, ""), "\u200b") },
	"wide in JSON": func(s string) string { return quoteASCII(widen(s)) },
}

// checkGone wants no trace of the parts under any encoding, valid JSON, and nothing left for an audit.
func checkGone(t *testing.T, r *Redactor, text string, parts ...string) {
	t.Helper()
	for name, encode := range encodings {
		if strings.ContainsAny(text, "\x1b\\") && name != "plain" && !strings.HasPrefix(name, "JSON") {
			continue // a terminal's codes are not text to be widened
		}
		encoded := encode(text)
		redacted := r.Text(encoded)
		seen := read(decode(redacted).text, 0).text()
		for _, f := range findStandIns(seen) {
			seen = seen[:f.Start] + strings.Repeat("#", f.End-f.Start) + seen[f.End:]
		}
		for _, part := range parts {
			if strings.Contains(seen, part) {
				t.Errorf("%s: %q became %q", name, text, seen)
				return
			}
		}
		if found := r.Find(redacted); len(found) > 0 || json.Valid([]byte(encoded)) && !json.Valid([]byte(redacted)) {
			t.Errorf("%s: %q became %q", name, text, bracket(redacted, found))
			return
		}
	}
}

func TestALabelledSecretIsFoundInAnyMarkup(t *testing.T) {
	r := newRedactor(t, "")
	check := func(forms []string, names ...string) {
		for _, form := range forms {
			for _, name := range names {
				checkGone(t, r, strings.NewReplacer("NAME", name, "VALUE", "Qw7zindu4Xk").Replace(form), "Qw7", "4Xk")
			}
		}
	}
	check(labelledForms, "password", "DB_PASS", "OPENAI_API_KEY_2", "clientSecret", "GITHUB_TOKEN")
	check(looseForms, "Password", "api_key", "API key", "密码", "パスワード", "Пароль")
}

func TestOnlyTheValueIsReplaced(t *testing.T) {
	r := newRedactor(t, "")
	for _, want := range []string{
		"<password>«open sesame»</password>", "<password><![CDATA[«a<b&c>d»]]></password>", "**Password:** «swordfish»\n", "Password: **«swordfish»**",
		"| Password | «swordfish» |", "<td>Password</td><td>«swordfish»</td>", "- name: DB_PASSWORD\n  value: «swordfish»", "DB_PASS=«swordfish» run",
		"\x1b[32mpassword\x1b[0m: \x1b[1m«Qw7zindu»\x1b[0m", "密码是«Qw7zindu»请保密", "密码已改为«839201»。", "비밀번호는 «Qw7zindu»입니다", "Mot de passe : «Qw7zindu»",
		"machine h login ci password «Qw7zindu»", "password=«ab%20cd%22ef»", "https://jo:«a%20secret»@host.example.org",
		"<Authorization>Basic «Qw7zindu4Xk»</Authorization>", `{"authorization": "Bearer «Qw7zindu4Xk»"}`,
		"卡号«４１１１　１１１１　１１１１　１１１１»谢谢",
		"| Name | Phone |\n|--|--|\n| Alexandra Montgomery-Smith of the sales desk | «4155550132» |",
	} {
		if text := unmark.Replace(want); bracket(text, r.Find(text)) != want {
			t.Errorf("got %q, want %q", bracket(text, r.Find(text)), want)
		}
	}
}

func inDigitsFrom(zero rune, text string) string {
	return strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' {
			return r - '0' + zero
		}
		return r
	}, text)
}

func TestANumberIsFoundWhateverPartsItsDigits(t *testing.T) {
	r := newRedactor(t, "")
	card, phone := []string{"4539", "1488", "0343", "6467"}, []string{"415", "867", "5309"}
	for _, joint := range []string{
		" ", "  ", "\t", "–", " — ", "−", "·", "・", "ー", "_", "*", " | ", " / ", "+", "\u2003", "\u00ad", "&nbsp;", "&#8209;", "** **", "`-`", "</b> <b>", `</span><span class="d">`, "</td><td>",
	} {
		checkGone(t, r, "Pay with **"+strings.Join(card, joint)+"** now", card...)
		checkGone(t, r, "Phone: <b>"+strings.Join(phone, joint)+"</b>", phone...)
		checkGone(t, r, "+44"+joint+"20"+joint+"7946"+joint+"0958", "7946", "0958")
	}
	for _, text := range []string{"card 4539,1488,0343,6467", "Card:\n4539 1488\n0343 6467", "card 4539/1488/0343/6467", "card 4539:1488:0343:6467",
		"4539148803436467/12/27", "4539-1488-0343-6467/123", "4539148803436467-123", "card4539148803436467", "card 4 5 3 9 1 4 8 8 0 3 4 3 6 4 6 7"} {
		checkGone(t, r, text, "4539", "6467", "4 5 3", "4 6 7")
	}
	for _, text := range []string{
		"请拨打电话4158675309找我", "携帯は4158675309です", "(<b>415</b>) 867-5309", "**415**-867-5309", "tel [415] 867-5309", "415•867•5309", "415-867-5309/415-867-5309",
		`<td>Phone</td><td class="px-4 py-2 font-medium whitespace-nowrap">4158675309</td>`, "{\n            \"name\": \"phone\",\n            \"value\": \"4158675309\"}",
	} {
		checkGone(t, r, text, phone...)
	}
	standIn := r.Text("4539 1488 0343 6467")
	for _, zero := range []rune{'０', '٠', '۰', '०', '๐', '𝟎', '𝟶'} {
		text := inDigitsFrom(zero, "4539 1488 0343 6467")
		if checkGone(t, r, text, card...); r.Text(text) != standIn {
			t.Errorf("%s became %s, not %s", text, r.Text(text), standIn)
		}
	}
}

func TestMarkupWithoutASecretIsLeftAlone(t *testing.T) {
	r := newRedactor(t, "")
	for _, text := range []string{
		"<password></password><user>ci2024</user>", "<password>${env.DB_PASSWORD}</password>", "<password/><id>build42</id>", "usage: login <user> <password> [host1]",
		`<label for="password">Password</label>`, `<input type="password" name="password"><input name="q" value="shoes42">`, "<key>CFBundleVersion2</key>",
		"**Password:** required", "**Password:** ********", "**Password:**\n**User:** ci2024", "| Password | Notes |\n|---|---|", "| password | string | The user's password |",
		`{"password": "", "user": "ci2024"}`, `["username", "password", "address"]`, `{"name": "password", "type": "string"}, {"name": "city", "value": "Paris75"}`,
		"- name: A\n  value: plain42\n- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      name: db1", "password:\n  minLength: 12", "if not password:\n    raise Error2(x)",
		"password_file: /run/secrets/db1", "--- PASS: TestLogin2 (0.01s)", "bypass: route66a", "<token>the</token>", "**Password** hashing uses sha256", "password *Secret2",
		"密码是错误的", "密码：请输入密码", "密码长度8-16位", "パスワードを忘れました", "private_key: PKCS7PrivateKeyTypes", "(\n  password,\n  Sha256Digest,\n)", "f(user, password,\n  retries2, x,\n",
		"| 100 | 200 | 3000 |", "[4539, 1488, 0343, 6467]", "100*200*3000", "1_000_000_000", "call f(100, 200, 3000)", "2019–2020–2021–2022", "10:30–11:45 on 2024–05–15", "%02d:%02d %20s",
	} {
		if found := r.Find(text); len(found) > 0 {
			t.Errorf("%q", bracket(text, found))
		}
	}
}

func TestAColumnIsFollowedToTheEndOfALongTable(t *testing.T) {
	r := newRedactor(t, "")
	for header, row := range map[string]string{
		"| id | password |\n|--|--|\n":                   "| %d | Qw7zindu%d |\n",
		"id,password\n":                                  "%d,Qw7zindu%d\n",
		"<table><tr><th>id</th><th>Password</th></tr>\n": "<tr><td>%d</td><td>Qw7zindu%d</td></tr>\n",
	} {
		text := header
		for i := range 1000 {
			text += fmt.Sprintf(row, i, i)
		}
		if left := strings.Count(r.Text(text), "Qw7"); left > 0 {
			t.Errorf("%d are left under %q", left, header)
		}
	}
}

func TestAStandInAfterAnEncodedSpaceGetsANewKey(t *testing.T) {
	redacted := newRedactor(t, "").Text("card%204539%201488%200343%206467")
	other, _ := New([32]byte{2}, nil)
	if !strings.HasPrefix(redacted, "card%209999-") || other.Rekey(redacted) == redacted {
		t.Errorf("%q became %q", redacted, other.Rekey(redacted))
	}
}

func TestMarkdownsEscapesAndCurlsCookiesHideNothing(t *testing.T) {
	r := newRedactor(t, "")
	for text, secret := range map[string]string{
		`DB\_PASS\=Xk7pQ2vLm9Zr`: "Xk7pQ2vLm9Zr", `Password: Xk7p\_Q2vLm9Zr`: "Q2vLm9Zr", `call \(415\) 555\-2671 today`: "2671",
		`curl -sb "theme=dark; sid=Xk7pQ2vLm9Zr" example.com`: "Xk7pQ2vLm9Zr",
	} {
		checkGone(t, r, text, secret)
	}
}
