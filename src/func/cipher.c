/* AES. A result holds the initialization vector, the encrypted bytes, and under GCM the tag. */
#include <nettle/aes.h>
#include <nettle/cbc.h>
#include <nettle/gcm.h>
#include <nettle/memops.h>
#include <nettle/nettle-meta.h>
#include <sys/random.h>

#include "func/row_kernel.h"

typedef enum CipherMode { CIPHER_ECB, CIPHER_CBC, CIPHER_GCM } CipherMode;
static const size_t iv_bytes[] = {[CIPHER_ECB] = 0, [CIPHER_CBC] = AES_BLOCK_SIZE, [CIPHER_GCM] = GCM_IV_SIZE};

typedef struct Cipher {
    const struct nettle_cipher *aes;
    struct aes256_ctx schedule; /* The largest of the three. */
    CipherMode mode;
    uint8_t iv[AES_BLOCK_SIZE];
    Text additional;
    const char *fault_class, *fault; /* What is wrong with the arguments or the input. */
} Cipher;

static bool fail(Cipher *cipher, const char *class_name, const char *fault) {
    cipher->fault_class = class_name;
    cipher->fault = fault;
    return false;
}

static bool cipher_start(Cipher *cipher, const Call *call, uint32_t row, bool decrypts) {
    Text key = arg_text(call, 1, row), mode = arg_text(call, 2, row), padding = arg_text(call, 3, row);
    cipher->additional = arg_text(call, call->arg_count - 1, row);
    cipher->mode = text_is_word(mode, "GCM") ? CIPHER_GCM : text_is_word(mode, "CBC") ? CIPHER_CBC : CIPHER_ECB;
    if ((cipher->mode == CIPHER_ECB && !text_is_word(mode, "ECB")) ||
        !(text_is_word(padding, "DEFAULT") || text_is_word(padding, cipher->mode == CIPHER_GCM ? "NONE" : "PKCS")))
        return fail(cipher, "UNSUPPORTED_FEATURE.AES_MODE",
                    "takes GCM without padding, or ECB or CBC with PKCS padding");
    if (cipher->additional.length && cipher->mode != CIPHER_GCM)
        return fail(cipher, "UNSUPPORTED_FEATURE.AES_MODE_AAD", "takes additional data only under GCM");
    if (key.length != 16 && key.length != 24 && key.length != 32)
        return fail(cipher, "INVALID_PARAMETER_VALUE.AES_KEY_LENGTH", "takes a key of 16, 24 or 32 bytes");
    cipher->aes = key.length == 16 ? &nettle_aes128 : key.length == 24 ? &nettle_aes192 : &nettle_aes256;
    bool runs_backward = decrypts && cipher->mode != CIPHER_GCM;
    (runs_backward ? cipher->aes->set_decrypt_key : cipher->aes->set_encrypt_key)(&cipher->schedule,
                                                                                  (const uint8_t *)key.bytes);
    return true;
}

static void run_gcm(Cipher *cipher, bool decrypts, uint8_t *bytes, size_t length, uint8_t *tag) {
    struct gcm_key key;
    struct gcm_ctx state;
    gcm_set_key(&key, &cipher->schedule, cipher->aes->encrypt);
    gcm_set_iv(&state, &key, GCM_IV_SIZE, cipher->iv);
    gcm_update(&state, &key, cipher->additional.length, (const uint8_t *)cipher->additional.bytes);
    (decrypts ? gcm_decrypt : gcm_encrypt)(&state, &key, &cipher->schedule, cipher->aes->encrypt, length, bytes, bytes);
    gcm_digest(&state, &key, &cipher->schedule, cipher->aes->encrypt, GCM_DIGEST_SIZE, tag);
}

static bool encrypt_value(Cipher *cipher, Text plain, Text iv, Buffer *out) {
    size_t iv_length = iv_bytes[cipher->mode];
    if (iv.length && !iv_length)
        return fail(cipher, "UNSUPPORTED_FEATURE.AES_MODE_IV", "takes no initialization vector under ECB");
    if (iv.length && iv.length != iv_length)
        return fail(cipher, "INVALID_PARAMETER_VALUE.AES_IV_LENGTH",
                    "takes an initialization vector of 12 bytes under GCM and 16 under CBC");
    memcpy(cipher->iv, iv.bytes, iv.length);
    if (!iv.length && iv_length) ASSERT(getentropy(cipher->iv, iv_length) == 0);
    buffer_append(out, cipher->iv, iv_length);

    size_t extra = cipher->mode == CIPHER_GCM ? GCM_DIGEST_SIZE : AES_BLOCK_SIZE - plain.length % AES_BLOCK_SIZE,
           length = plain.length + extra;
    uint8_t *bytes = (uint8_t *)text_extend(out, length);
    memset(mempcpy(bytes, plain.bytes, plain.length), (int)extra, extra);
    if (cipher->mode == CIPHER_GCM) run_gcm(cipher, false, bytes, plain.length, bytes + plain.length);
    if (cipher->mode == CIPHER_CBC)
        cbc_encrypt(&cipher->schedule, cipher->aes->encrypt, AES_BLOCK_SIZE, cipher->iv, length, bytes, bytes);
    if (cipher->mode == CIPHER_ECB) cipher->aes->encrypt(&cipher->schedule, length, bytes, bytes);
    return true;
}

static bool decrypt_value(Cipher *cipher, Text secret, Buffer *out) {
    size_t iv_length = iv_bytes[cipher->mode];
    if (secret.length < iv_length + AES_BLOCK_SIZE) return cipher->mode == CIPHER_ECB && secret.length == 0;
    memcpy(cipher->iv, secret.bytes, iv_length);
    buffer_put_text(out, text_from(secret, iv_length));
    uint8_t *bytes = (uint8_t *)out->data, tag[GCM_DIGEST_SIZE];
    if (cipher->mode == CIPHER_GCM) {
        out->length -= sizeof tag;
        run_gcm(cipher, true, bytes, out->length, tag);
        return memeql_sec(tag, bytes + out->length, sizeof tag);
    }
    if (out->length % AES_BLOCK_SIZE) return false;
    if (cipher->mode == CIPHER_CBC)
        cbc_decrypt(&cipher->schedule, cipher->aes->decrypt, AES_BLOCK_SIZE, cipher->iv, out->length, bytes, bytes);
    if (cipher->mode == CIPHER_ECB) cipher->aes->decrypt(&cipher->schedule, out->length, bytes, bytes);
    uint8_t padding = bytes[out->length - 1];
    if (padding < 1 || padding > AES_BLOCK_SIZE) return false;
    out->length -= padding;
    return memcmp(bytes + out->length, bytes + out->length + 1, padding - 1) == 0;
}

/* The variant is 1 to decrypt. */
static bool aes_row(const Call *call, uint32_t row, Buffer *out) {
    Cipher cipher = {.fault_class = "INVALID_PARAMETER_VALUE.AES_CRYPTO_ERROR",
                     .fault = "met a damaged value, or has the wrong key"};
    Text input = arg_text(call, 0, row);
    bool decrypts = call_variant(call);
    bool done =
        cipher_start(&cipher, call, row, decrypts) &&
        (decrypts ? decrypt_value(&cipher, input, out) : encrypt_value(&cipher, input, arg_text(call, 4, row), out));
    if (done || call->expr->mode == MODE_TRY) return done;
    error_raise(cipher.fault_class, "`%s` %s.", call->expr->function->name, cipher.fault);
}
TEXT_KERNEL(aes)

#define AES_ARGUMENTS "(bytes BINARY, key BINARY, mode STRING = 'GCM', padding STRING = 'DEFAULT', "
#define DECRYPTION                                                                                                     \
    .signature = AES_ARGUMENTS "aad BINARY = '') -> BINARY", .flags = FUNC_PARTIAL, .variant = 1, .kernel = aes_kernel

static const Function functions[] = {
    {.name = "aes_encrypt",
     .signature = AES_ARGUMENTS "iv BINARY = '', aad BINARY = '') -> BINARY",
     .flags = FUNC_PARTIAL | FUNC_NONDETERMINISTIC,
     .kernel = aes_kernel,
     .doc = "Encrypts under GCM, CBC or ECB with a key of 16, 24 or 32 bytes. Without an initialization vector, each "
            "row gets a random one.",
     .examples = {{"length(aes_encrypt('oak', repeat('k', 16)))", "31"}}},
    {.name = "aes_decrypt",
     DECRYPTION,
     .doc = "The inverse of aes_encrypt.",
     .examples = {{"aes_decrypt(aes_encrypt('oak', repeat('k', 16)), repeat('k', 16))", "oak"}}},
    {.name = "try_aes_decrypt",
     DECRYPTION,
     .resolve = resolve_try,
     .doc = "As aes_decrypt, but NULL if it fails.",
     .examples = {{"try_aes_decrypt('oak', repeat('k', 16))", "NULL"}}},
};
FUNCTION_FAMILY(cipher, "Hashes and ciphers", functions);
