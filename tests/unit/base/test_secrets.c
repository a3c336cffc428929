#include "base/secret_values.h"
#include "base/secrets.h"
#include "base/words.h"
#include "check.h"
#include "os/shell.h"

#define RANDOM "k3J9x0Qm7Zp2Lw8Rt5Vb1Nc4Hd6Fg0Ys9Ue3"
#define HASH "9c8985d0123456789abcdef0123456789abcdef0"
#define UUID "123e4567-e89b-12d3-a456-426614174000"

/* Each secret of `line` stands between ^ and ^. */
static void check_command(const char *line) {
    char given[1024], expected[1024], got[1024], wanted[1024];
    tg_text plain = TG_TEXT(given), hidden = TG_TEXT(expected);
    bool inside = false, found;
    for (const char *at = line; *at; at++) {
        inside ^= *at == '^';
        tg_text_add_bytes(&plain, at, *at != '^');
        tg_text_add(&hidden, "%.*s", inside ? (*at == '^' ? 3 : 0) : *at != '^', inside ? "***" : at);
    }
    char **command = NULL, **masked = NULL, **right = NULL, **again = NULL;
    CHECK(tg_words_split(&command, given, NULL) && tg_words_split(&right, expected, NULL));
    CHECK(tg_secrets_mask(&masked, command, &found));
    plain = TG_TEXT(got), hidden = TG_TEXT(wanted);
    tg_shell_quote_all(&plain, masked);
    tg_shell_quote_all(&hidden, right);
    CHECK_TEXT(got, wanted);
    CHECK(found == (strchr(line, '^') != NULL));
    CHECK(tg_secrets_mask(&again, masked, &found));
    CHECK_TEXT(found ? got : "", "");
    tg_words_free(&command), tg_words_free(&masked), tg_words_free(&right), tg_words_free(&again);
}

static void test_a_command_loses_its_secrets_in_any_spelling(void) {
    static const char *const lines[] = {
        "t --password ^abc^ --db-pass=^x^ --API_KEY ^abc^ --clientSecret ^abc^ --lr 3",
        "t --password '^two words;a=b^' '--passphrase=^it is long^' x",
        "t wandb.api_key=^abc^ +logger.comet.apiKey=^abc^ ++hf.token=^abc^ seed=3",
        "t --token ^" UUID "^ --key ^" UUID "^ --auth ^me:pw^ --token ^abcd1234^ --pat ^" RANDOM "^",
        "t --config '{\"api_key\": \"^a b^\", \"n\": {\"token\":\"^" RANDOM "^\"}}'",
        "t --config '{db: {password: ^abc^, port: 1}}' 'db={user:me,password:^abc^}'",
        "t -H 'Authorization: ^Bearer abc^' -H 'X-Api-Key: ^abc^' -H 'Cookie: ^a=b; c=d^'",
        "t 'https://example.invalid/d.tar?X-Amz-Signature=^ab12^&x=1' "
        "'https://example.invalid/?v=1&sig=^a%3D^'",
        "t 'AccountName=x;AccountKey=^a/b+c==^;Suffix=y' 'Server=x;Uid=me;Pwd=^abc^;Port=1'",
        "t postgres://^me:a/b^@db/x redis://^:pw^@db https://^" RANDOM "^@example.invalid/r.git",
        "t https://hooks.slack.com/^services/T0/B0/x^ https://example.invalid/hooks/^" RANDOM "^",
        "t -u me:^pw^ --user=me:^pw^ ^hf_" RANDOM "^ --x=^sk-proj-" RANDOM "^",
        "sh -c 'PGPASSWORD=^abc^ t --api-key \"^a b^\" && wandb login ^" HASH "^; sshpass -p ^pw^ ssh'",
        "t --pw ^x^ --token ^hunter2^ --proxy me:^" RANDOM "^@h:80 -ume:^pw^ --opts WANDB.API_KEY ^abc^",
        "t '<password>^x^</password>' 'a?next=b%3Fc&password%3D^x^' --slack-url ^https://h/" RANDOM "^",
        "env HF_TOKEN_WRITE=^" RANDOM "^ API_KEY_2=^abc^ mysql -p^abc^",
    };
    for (size_t i = 0; i < TG_COUNT(lines); i++)
        check_command(lines[i]);
}

static void test_an_ordinary_command_is_left_whole(void) {
    static const char *const lines[] = {
        "t --pad-token '<|reserved_special_token_0|>' --eos_token endoftext2 --token the --max-new-tokens "
        "4096",
        "t --tokenizer meta-llama/Llama-3.1-8B-Instruct --author JaneDoe1990 --sort-key val_top1 --auth none",
        "t --key model.layers.10.weight --key TransformerEncoderLayer --cache-key " HASH
        " --two-pass stage1and2",
        "t --revision " HASH " --data /cache/" HASH "/x --run-id " UUID " --s3-key a/" HASH "/x.tar ''",
        "t --use_auth_token data --hub_token None --password-file pw --credentials /etc/key.json --secret "
        "--lr",
        "t --user-key user_id --bot-token ASSISTANT: --trigger-token ohwx2024 i:" HASH "@sha256:" HASH,
        "docker run -u 1000:1000 -p 80:80 i python -u 'C:\\t.py' ssh://git@example.invalid/r tcp://h:1/a@b",
        "sh -c 'mkdir -p a; t --password $PW --api-key \"${KEY}\" -H \"Authorization: Bearer $T\"'",
        "t 'api_key=${oc.env:KEY}' name=sk-learn-baseline-for-2024-runs --prompt 'the secret of a password'",
    };
    for (size_t i = 0; i < TG_COUNT(lines); i++)
        check_command(lines[i]);
}

static void test_a_variable_is_secret_by_its_name_or_by_what_it_holds(void) {
    CHECK(tg_secrets_is_secret("TF_VAR_db_pass", "abc") && tg_secrets_is_secret("HF_X", "hf_" RANDOM));
    CHECK(tg_secrets_is_secret("HF_ENDPOINT", "https://me:pw@example.invalid"));
    CHECK(tg_secrets_is_secret("TF_CONFIG", "{\"password\": \"abc\"}"));
    CHECK(!tg_secrets_is_secret("PWD", "/tmp/" HASH) && !tg_secrets_is_secret("HF_TOKEN_PATH", "/a/token"));
    CHECK(!tg_secrets_is_secret("TOKENIZERS_PARALLELISM", "false"));
    CHECK(!tg_secrets_is_secret("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"));
    CHECK(!tg_secrets_is_secret("CUDA_VISIBLE_DEVICES", "GPU-" UUID));
}

static void test_a_source_holds_a_secret_only_if_it_spells_one_out(void) {
    static const char *const with[] = {
        "api_key = 'abc'",
        "login(token=\"hf_" RANDOM "\")",
        "db:\n  password: hunter\n",
        "API_KEY=abc123\n",
        "os.environ[\"WANDB_API_KEY\"] = \"" HASH "\"",
        "api_key: Optional[str] = \"abc\"",
        "wandb.login(key='" HASH "')",
        "os.environ.setdefault('WANDB_API_KEY', '" HASH "')",
        "[db]\npassword = hunter\n[b]\npassword = hunter\n",
    };
    static const char *const without[] = {
        "api_key = os.environ[\"X\"]",
        "def f(token: Optional[str] = None):\n signature = inspect.signature(Qwen2VLForGeneration.forward)",
        "token = tokenizer.eos_token",
        "def f(password):\n g(password=password)",
        "api_key: str\nsecret: Optional[str] = None",
        "password: ${oc.env:PW}\napi_key: ???\nsecret:\n  a: 1",
        "pw = input()\nconnect(password=pw)",
        "headers = {'Authorization': f'Bearer {token}'}",
        "add_argument('--api-key', type=str, help='your key')",
        "if password == other: pass",
        "api_key = ''",
        "url = f'postgres://{user}:{password}@db'",
        "key = 'state_dict'\npad_token = '[PAD]'",
    };
    for (size_t i = 0; i < TG_COUNT(with); i++)
        CHECK_TEXT(tg_secrets_in_text(with[i], strlen(with[i])) ? "" : with[i], "");
    for (size_t i = 0; i < TG_COUNT(without); i++)
        CHECK_TEXT(tg_secrets_in_text(without[i], strlen(without[i])) ? without[i] : "", "");
}

static void check_alike(const char *stored_line, const char *line, bool expected) {
    char **stored = NULL, **given = NULL, **masked = NULL, one[512], other[512];
    bool found;
    CHECK(tg_words_split(&stored, stored_line, NULL) && tg_words_split(&given, line, NULL));
    CHECK(tg_secrets_mask(&masked, given, &found) && tg_secrets_mask_alike(&stored, masked));
    tg_text first = TG_TEXT(one), second = TG_TEXT(other);
    tg_shell_quote_all(&first, stored);
    tg_shell_quote_all(&second, masked);
    CHECK_TEXT((strcmp(one, other) == 0) == expected ? "" : line, "");
    tg_words_free(&stored), tg_words_free(&given), tg_words_free(&masked);
}

static void test_a_stored_command_is_known_again_however_it_was_masked(void) {
    check_alike("t --password *** --lr 1", "t --password new --lr 1", true);
    check_alike("t https://*** --use_auth_token ***",
                "t https://me:pw@example.invalid/a --use_auth_token True", true);
    check_alike("t --db-pass old", "t --db-pass new", true);
    check_alike("t --password *** --lr 1", "t --password new --lr 2", false);
    check_alike("t --password ***", "t --password new more", false);
    check_alike("t https://***@example.invalid/a", "t https://me:pw@example.invalid/b", false);
}

static void collect(void *text, const char *bytes, size_t size) {
    tg_text_add_bytes(text, bytes, size);
}

static void test_a_known_value_leaves_a_stream_wherever_that_is_cut(void) {
    static const char printed[] = "k3J9 " RANDOM RANDOM " pw='abc' abcd 'a\\\\b-c-d' postgres k3J9x0Qm7Z";
    tg_secrets_learn_variable("MY_TOKEN", RANDOM);
    tg_secrets_learn_variable("POSTGRES_PASSWORD", "postgres");
    tg_secrets_learn_command((char *[]){"t", "--password", "abc", "-u", "me:a\\b-c-d", NULL});
    for (size_t piece = 1; piece <= strlen(printed); piece++) {
        char buffer[256];
        tg_text kept = TG_TEXT(buffer);
        tg_secret_filter filter = {0};
        for (size_t at = 0, left; (left = strlen(printed + at)); at += left < piece ? left : piece)
            tg_secret_filter_pass(&filter, printed + at, left < piece ? left : piece, collect, &kept);
        tg_secret_filter_pass(&filter, NULL, 0, collect, &kept);
        CHECK_TEXT(buffer, "k3J9 ****** pw=*** abcd '***' *** ***");
    }
    check_command("t ^" RANDOM "^ --db postgres --password=^x" RANDOM "x^");
    CHECK(tg_secrets_is_secret("HF_X", "a" RANDOM) && !tg_secrets_is_secret("PATH", "/opt/postgres/bin"));
}

static void test_any_text_is_searched_to_its_end_and_no_further(void) {
    static const char *const pieces[] = {
        "password",  "token",  "-u", "-p",   "sshpass", "://",    "@",
        ":",         "=",      " ",  "\"",   "'",       "\\",     ",",
        "&",         "\n",     "a",  "....", "hf_",     RANDOM,   "-----BEGIN PRIVATE KEY",
        "-----END ", "Bearer", "{",  "$",    "/",       "cookie", "str",
        "("};
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        char buffer[1024], **masked = NULL;
        bool found;
        tg_text text = TG_TEXT(buffer);
        for (uint32_t count = 1 + check_random(&seed, 10); count; count--)
            tg_text_add(&text, "%s", pieces[check_random(&seed, TG_COUNT(pieces))]);
        char *exact = memcpy(malloc(text.length), buffer, text.length),
             *hidden = tg_secrets_mask_text(buffer);
        tg_secrets_in_text(exact, text.length);
        CHECK(hidden && !strstr(hidden, RANDOM));
        CHECK(tg_secrets_mask(&masked, (char *[]){buffer, buffer, NULL}, &found) &&
              tg_words_count(masked) == 2);
        free(exact), free(hidden), tg_words_free(&masked);
    }
}

int main(void) {
    RUN(test_a_command_loses_its_secrets_in_any_spelling);
    RUN(test_an_ordinary_command_is_left_whole);
    RUN(test_a_variable_is_secret_by_its_name_or_by_what_it_holds);
    RUN(test_a_source_holds_a_secret_only_if_it_spells_one_out);
    RUN(test_a_stored_command_is_known_again_however_it_was_masked);
    RUN(test_a_known_value_leaves_a_stream_wherever_that_is_cut);
    RUN(test_any_text_is_searched_to_its_end_and_no_further);
    return 0;
}
