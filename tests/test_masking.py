"""Which text counts as a credential, and which is left for a person to read."""

import pytest

from fsm_engine.support.masking import masked, masked_head

# Each « » holds what must become ***.
CREDENTIALS = r"""
503 from https://«svc:PASSWORD»@host/v1?api_key=«KEY»
https://«svc:pw»@api.example.com/users/bob@example.com?page=2
postgresql://«app:p@ss/w#o?rd»@db:5432/shop is down
smtp://«me@example.com:hunter2»@mail.example.com:587
redis://«:hunter2»@cache/0, then amqp://«guest:guest»@broker/
git clone 'https://«0123abcd»@git.example.com/shop.git' failed
{"url":"https://«u:p»@a.example/x?token=«abc»","owner":"bob@example.com"}
GET /v1/maps?q=Bonn&key=«abc»&zoom=3 gave 403
https://files.example/a.csv?sv=2024&sig=«a%2Bb%3D»&sp=r
https://s3.example/a?X-Amz-Credential=«AK%2F2030»&X-Amz-Expires=60&X-Amz-Signature=«f00d»
https://login.example/back?code=«0123456789abcdefgh»&state=1
next=https%3A%2F%2Fa.example%3Faccess_token%3D«abc» was refused
for url 'https://a.example/?client_secret=«abc»'
Authorization: Bearer «abc.def» was refused
authorization: Basic «dTpw»
Authorization: «SSWS 00abc» was refused
Authorization: «00abc» was refused
Authorization: Digest «username="bob", response="f00d»" was refused
Cookie: «theme=dark; sid=abc» was sent
sent Bearer «abc», got 401
sent Basic «dXNlcjpwYXNzd29yZA==», got 401
Invalid header value b'Bearer «abc\n»'
X-Api-Key: «abc»
{'Authorization': '«Bearer abc»', 'Accept': 'text/csv'}
[(b'host', b'a.example'), (b'x-api-key', b'«abc»')]
host=db user=app password=«p,a;s&s)w» dbname=shop
host=db password='«two \' words»' dbname=shop
host=db password = «hunter2» dbname=shop
Server=db;Uid=app;Pwd=«hunter2»;Database=shop
Endpoint=sb://bus.example/;SharedAccessKeyName=root;SharedAccessKey=«abc+/=»
PGPASSWORD=«abc» STRIPE_KEY=«abc» AWS_SECRET_ACCESS_KEY=«a/b» DB_PASS=«abc» HOME=/root
Settings(user='app', password='«a b»', retries=3)
connect(user=app, token=«abc»)
{"user": "bob", "password": "«a \" b»", "age": 3}
{"accessToken":"«abc»","expiresIn":60}
{'pin_secret': «1234», 'n': 1}
'{\"refresh_token\": \"«a \\\" b»\", \"scope\": \"all\"}'
{'password': [«'a b', 'c'»], 'user': ['bob']}
get(url, auth=(«'bob', 'a b'»), timeout=3)
user[password]=«abc»&user[name]=bob
os.environ["API_TOKEN"] = "«abc»"
wrong password: «swordfish» for bob
the body was cut: {"password": "«a b c»
<Login><User>bob</User><wsse:Password Type="text">«a b»</wsse:Password></Login>
Command '['tool', '--api-key', '«abc»', '--fast']' returned non-zero exit status 1.
Command 'curl -u bob:«abc» --oauth-token «abc» a.example' timed out
ALTER ROLE app PASSWORD '«a b»' failed
nonnumeric port: '«hunter2»@a.example'
404 for url: https://hooks.slack.com/«services/T01/B02/abc»
Max retries exceeded with url: /services/«T01/B02/abc» (Caused by timeout)
https://discord.com/api/webhooks/«123456789012345678/abc-def» gave 429
https://chat.example.com/hooks/«9xuqwrwgstrb3mzrxb83nb357a» gave 500
https://api.telegram.org/bot«123:abc/sendMessage»
cannot use slack://«A/B/C»
Incorrect API key provided: «sk-abcdefghijklmnopqrstuvwx».
cannot verify «eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.c2ln», sorry
db_pass: «swordfish»
stripe_key=«abc»
client_secret: «swordfish»
sent X-Api-Key: «abc» with it
failed to refresh token: «a81f0c» is unknown
could not use secret: «wJalrXUtnFEMI/KbPxRfiCY»
bad header Authorization: «SSWS 00abc»
bad header Authorization: «SSWS kQzXwPb»
bad header Authorization: Token «abc»
DbPassword: «hunter2»
InvalidToken: token=«abc»
Incorrect API key provided: «hunter2».
invalid token «0123456789abcdef» for bob
the password is '«a b»'
Command '['mysql', '-uroot', '-P3306', '-p«hunter2»', 'shop']' returned 1
mysqldump -u root -p«hunter2» shop
sshpass -p «hunter2» ssh -p 22 host
next=https%3A%2F%2F«u%3Ap%40ss»%40h%2Fa%40b
https:\/\/«u:hunter2»@h\/x
dial user:«p@ss/word»@tcp(host:3306)/db
cannot reach 'user:«hunter2»@host:5432/db'
postgresql://«u:123/hunter2»@h/db
{'url':'https://«u:it's»@example.com','owner':'bob@example.com'}
""".strip().splitlines()
CREDENTIALS += [
    "bad key -----BEGIN RSA PRIVATE KEY-----«\nabc\ndef\n»-----END RSA PRIVATE KEY----- in a.pem",
    "api_key\n  String is too short [type=string_too_short, input_value='«abc»', input_type=str]",
    '{\n  "token":\n    "«abc»"\n}',
]

HARMLESS = r"""
503 from https://api.example.com:8443/users/bob@example.com?page=2&code=404
http://[::1]:8000/@bob and file:///home/bob@work/a.csv
write to mailto:bob@example.com
KeyError: 'password'
missing fields: ['token', 'user']
invalid token: expired
InvalidToken: Signature has expired
input.password: this is required
password authentication failed for user "app"
fe_sendauth: no password supplied
the Bearer token is missing
WWW-Authenticate: Bearer realm="api"
Basic authentication is off
card authorization: declined by the bank
unexpected token '<' at line 3
max_tokens=100 token_type=access author=bob bypass=1 password_file=/run/a
idempotency_key=abc key=order-1 ?idempotency_key=abc
{'password': None, 'token': '', "secret": null}
    token = fetch_token(user)
    if token == expected or password==other:
  File "/srv/shop/webhooks/payment_notifications.py", line 3, in refresh_token
POST https://shop.example/webhooks/orders gave 500
will be tried again at the next pass: sink 1
task-0123456789abcdefghijklmn is unknown
InvalidCredentials: account 17 is locked
WrongPassword: 'try again'
shop.errors.LockedCredentials: order-17 has none
work may or may not have happened: MissingApiKey: v2 needs one
Failed to refresh token: connection refused
Failed to refresh token: timeout
Failed to reset password: connection refused
Token: connection refused
failed to fetch token: 503 Service Unavailable
failed to fetch token: HTTP 503
failed to fetch token: HTTPSConnectionPool(host='a.example', port=443): Read timed out.
failed to fetch token: <urlopen error timed out>
could not get secret: AccessDeniedException
could not get secret: PERMISSION_DENIED
could not get password: AccessDeniedException
Error loading secret: prod/db not found
could not check the API key: service unavailable
OAuth: invalid_grant
card authorization: insufficient_funds
Payment authorization: 51 insufficient funds
Error reading credentials: [Errno 2] No such file or directory: '/x'
Unexpected token: '<' at position 0
Basic Subscription2024 plan
there is no <password> in the request
{'url':'https://example.com','owner':'bob@example.com'}
smtp://mail.example.com:25,from=bob@example.com
postgresql://db:5432/shop?user=bob@example.com
https:\/\/a.example:8443\/users\/bob@example.com\/orders
next=https%3A%2F%2Fa.example%2Fbob%40example.com
PRIMARY_KEY=id cache_key=user:42 routing_key=orders
Command '['mysql', '-P3306', '-p', 'shop']' returned 1
""".strip().splitlines()


@pytest.mark.parametrize("marked", CREDENTIALS)
def test_a_credential_is_masked_and_the_rest_is_kept(marked):
    parts = marked.replace("»", "«").split("«")
    expected = "***".join(parts[::2])
    assert masked("".join(parts)) == expected
    assert masked(expected) == expected


@pytest.mark.parametrize("text", HARMLESS)
def test_other_text_is_left_alone(text):
    assert masked(text) == text


PIECES = ["://a:", "@a.", "token=", "token='", "token=(", "\\", "-", "<token>", "/hooks/", "cookie:a;", "eyJ"]


@pytest.mark.parametrize("piece", [*PIECES, "a token: ", "%3A%2F%2F", "=a:", "mysql ", "']", ".Ab"])
def test_text_that_would_take_hours_if_it_were_read_again_from_each_place(piece):
    assert masked(f"://{piece * (200_000 // len(piece))}\npassword=abc").endswith("\npassword=***")


@pytest.mark.parametrize(
    "form",
    [
        "https://svc:{}@host/v1",
        "user:{}@tcp(host)/db",
        "<password>a {0} {0}</password>",
        "password='a {0} {0}'",
        "-----BEGIN PRIVATE KEY-----\n{0}\n{0}\n-----END PRIVATE KEY-----",
    ],
)
def test_a_cut_shows_no_part_of_a_secret_wherever_it_falls(form):
    text = f"failed with {form.format('ZZZZZZ')} at last"
    for longest in range(12, len(text)):
        head = masked_head(text, longest)
        assert (head.startswith("failed with"), head.endswith(" [...]"), "Z" in head) == (True, True, False)
