#include "base/secrets.h"
#include "base/text.h"
#include "check.h"
#include "report/scrub.h"

#define RANDOM "k3J9x0Qm7Zp2Lw8Rt5Vb1Nc4Hd6Fg0Ys9Ue3"
#define KEY_LINE(word)                                                                                       \
    "-----" word " OPENSSH PRIVATE"                                                                          \
    " KEY-----"

/* With NULL for `after`, it must stay as it is. */
typedef struct {
    const char *before, *after;
} example;

static void check_examples(const tg_scrub_names *names, const example *examples, size_t count) {
    tg_scrubber *scrubber = tg_scrub_open(names, NULL);
    CHECK(scrubber);
    for (const example *each = examples; each < examples + count; each++)
        CHECK_TEXT(tg_scrub(scrubber, each->before), each->after ? each->after : each->before);
    tg_scrub_close(scrubber);
}

static void test_secrets_go_and_what_stands_around_them_stays(void) {
    static const example examples[] = {
        {"using hf_" RANDOM ", ghp_" RANDOM " and sk-proj-" RANDOM ".", "using ***, *** and ***."},
        {"id AKIA"
         "0123456789ABCDEF, eyJ" RANDOM "." RANDOM "." RANDOM,
         "id ***, ***"},
        {"GET https://me:p@ss@example.invalid/a@b", "GET https://***@example.invalid/a@b"},
        {"postgres://me:a/b@db/x", "postgres://***@db/x"},
        {"Authorization: Basic bWU6cHc=\nnext", "Authorization: ***\nnext"},
        {"{'authorization': 'Token abc', 'n': 1}", "{'authorization': '***', 'n': 1}"},
        {"DB_PASSWORD=abc AWS_SECRET_ACCESS_KEY = x/y lr=3",
         "DB_PASSWORD=*** AWS_SECRET_ACCESS_KEY = *** lr=3"},
        {"{\"password\": \"two words\", \"a\": 1}", "{\"password\": \"***\", \"a\": 1}"},
        {"train --api-key abc --lr 1", "train --api-key *** --lr 1"},
        {"['--hf_token', 'abc', '--lr']", "['--hf_token', '***', '--lr']"},
        {"os.environ[\"WANDB_API_KEY\"] = \"abc\"", "os.environ[\"WANDB_API_KEY\"] = \"***\""},
        {"api_key: str = 'abc', secret=b'abc', password=Secret('abc')",
         "api_key: str = '***', secret=b'***', password=Secret('***')"},
        {"  hf_token ........ abc\n  hub_token ....... None",
         "  hf_token ........ ***\n  hub_token ....... None"},
        {"password=a'b {\"secret\": \"a\\\"b\"}", "password=*** {\"secret\": \"***\"}"},
        {"'a\\nhf_" RANDOM "' Bearer%20hf_" RANDOM, "'a\\n***' Bearer%20***"},
        {"wandb login " RANDOM, "wandb login ***"},
        {"/a?sig=" RANDOM "%3D&x=1", "/a?sig=***&x=1"},
        {"token: 123e4567-e89b-12d3-a456-426614174000", "token: ***"},
        {"curl https://hooks.slack.com/services/T0/B0/x -d", "curl https://hooks.slack.com/*** -d"},
        {"a\n" KEY_LINE("BEGIN") "\n" RANDOM "\n" KEY_LINE("END") "\nb", "a\n<private key>\nb"},
        {RANDOM "\n" KEY_LINE("END") "\nb\n" KEY_LINE("BEGIN") "\n" RANDOM,
         "<private key>\nb\n<private key>"},
        {"printed open.sesame( alone", "printed *** alone"},
        {"pad_token=<pad> eos_token: 2 hub_token=None max_tokens=4096 forward_pass: 3 ms", NULL},
        {"Missing key: model.layers.10.self_attn.weight, key=TransformerEncoderLayer", NULL},
        {"if password == other: task-specific-parameters-for-training /home/jo short", NULL},
        {"https://example.invalid:8080/a/b@c commit 9c8985d0123456789abcdef0123456789abcdef01", NULL},
    };
    tg_secrets_learn_variable("A_PASSWORD", "open.sesame(");
    tg_secrets_learn_variable("B_PASSWORD", "short");
    check_examples(&(tg_scrub_names){0}, examples, TG_COUNT(examples));
}

static void test_people_and_machines_go_in_any_spelling(void) {
    static const example examples[] = {
        {"File \"/nfs/u/jdoe/train.py\", /nfs/u/jdoe2/x", "File \"~/train.py\", /nfs/u/<user>2/x"},
        {"/home/other/x:/Users/else/y", "/home/<user>/x:/Users/<user>/y"},
        {"C:\\Users\\Jo O'Neil\\x 'c:\\\\users\\\\al\\\\y'",
         "C:\\Users\\<user>\\x 'c:\\\\users\\\\<user>\\\\y'"},
        {"D:/People/Jo/x d:\\\\people\\\\jo\\\\y", "~/x ~\\\\y"},
        {"JDoe ran jdoe_run in /scratch/jdoe", "<user> ran <user>_run in /scratch/<user>"},
        {"gpu17:41:41 [0] NCCL INFO gpu17.cluster.example.invalid", "<host>:41:41 [0] NCCL INFO <host>"},
        {"%2Fdata%2Fjdoe 'a\\ngpu17'", "%2Fdata%2F<user> 'a\\n<host>'"},
        {"logged in as: jo (lab) to https://wandb.ai/jo/x/runs/1",
         "logged in as: <user> to https://wandb.ai/<user>/x/runs/1"},
        {"mail j.doe@example.invalid.", "mail <user>@<host>."},
        {"10.1.2.3:29500 MASTER_ADDR=10.1.2.3", "<address>:29500 MASTER_ADDR=<address>"},
        {"gpu170 127.0.0.1:29500 cuDNN 9.1.0.70 a@weight.t() mAP@0.5", NULL},
    };
    char *users[] = {"jdoe", NULL}, *homes[] = {"/nfs/u/jdoe", "D:\\People\\Jo", NULL},
         *hosts[] = {"gpu17", NULL};
    check_examples(&(tg_scrub_names){true, users, homes, hosts}, examples, TG_COUNT(examples));
}

static void test_a_name_that_is_a_word_goes_only_where_it_is_a_name(void) {
    static const example examples[] = {
        {"Root Cause: the root of a tree is a node; N/A on the server, /usr/bin, /rooted", NULL},
        {"/root/x /data/a/y USER=root pytest-of-a", "~/x /data/<user>/y USER=<user> pytest-of-<user>"},
        {"root@server:~# a@b host: server tcp://b:1",
         "<user>@<host>:~# <user>@<host> host: <host> tcp://<host>:1"},
    };
    char *users[] = {"root", "a", NULL}, *homes[] = {"/root", "/", NULL}, *hosts[] = {"server", "b", NULL};
    check_examples(&(tg_scrub_names){true, users, homes, hosts}, examples, TG_COUNT(examples));
}

int main(void) {
    RUN(test_secrets_go_and_what_stands_around_them_stays);
    RUN(test_people_and_machines_go_in_any_spelling);
    RUN(test_a_name_that_is_a_word_goes_only_where_it_is_a_name);
    return 0;
}
