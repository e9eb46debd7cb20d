/* Settings come first, then the environment, then the profile's files. No metadata service is ever asked. */
#include <stdlib.h>
#include <strings.h>

#include "storage/file_system.h"
#include "storage/s3_request.h"

typedef struct Sources {
    const Settings *settings;
    Arena *arena;
    const char *bucket;
    bool has_read_profile;
    OptionList profile;
} Sources;

static const char *filled(const char *text) {
    return text && *text ? text : NULL;
}

static const char *either(const char *first, const char *second) {
    return first ? first : second;
}

static const char *variable(const char *name) {
    return filled(getenv(name));
}

static const char *setting(const Sources *sources, const char *name) {
    OptionList hadoop = sources->settings->hadoop;
    const char *own = options_find(hadoop, arena_printf(sources->arena, "fs.s3a.bucket.%s.%s", sources->bucket, name));
    return filled(either(own, options_find(hadoop, arena_printf(sources->arena, "fs.s3a.%s", name))));
}

static char *trimmed(char *text) {
    text += strspn(text, " \t");
    for (size_t length = strlen(text); length && strchr(" \t\r", text[length - 1]);) text[--length] = 0;
    return text;
}

/* Adds the pairs of one section of an INI file, and returns whether it is there. */
static bool read_section(Sources *sources, const char *path_variable, const char *file, const char *section) {
    Arena *arena = sources->arena;
    const char *path = variable(path_variable);
    if (!path && variable("HOME")) path = arena_printf(arena, "%s/.aws/%s", variable("HOME"), file);
    char *rest =
        path && !path_is_remote(path) && strcmp(path, "/dev/null") != 0 ? fs_read(NULL, arena, path).data : NULL;
    bool found = false, inside = false;
    for (char *line; (line = strsep(&rest, "\n"));) {
        char *text = trimmed(line);
        if (*text == '[') {
            text++;
            inside = strcmp(trimmed(strsep(&text, "]")), section) == 0;
            found |= inside;
        } else if (inside && strchr(text, '=') && !strchr("#;", *text)) {
            const char *key = trimmed(strsep(&text, "="));
            list_push(arena, &sources->profile, {key, trimmed(text)});
        }
    }
    return found;
}

static const char *profile(Sources *sources, const char *key) {
    if (!sources->has_read_profile) {
        const char *name = either(variable("AWS_PROFILE"), either(variable("AWS_DEFAULT_PROFILE"), "default"));
        bool is_default = strcmp(name, "default") == 0;
        bool found = read_section(sources, "AWS_CONFIG_FILE", "config",
                                  is_default ? name : arena_printf(sources->arena, "profile %s", name));
        found |= read_section(sources, "AWS_SHARED_CREDENTIALS_FILE", "credentials", name);
        if (!found && !is_default)
            error_raise("INVALID_CREDENTIALS",
                        "The AWS profile `%s` is in neither the credentials nor the config file.", name);
        sources->has_read_profile = true;
    }
    return filled(options_find(sources->profile, key));
}

static _Noreturn void raise_unsupported(const char *what) {
    error_raise(
        "UNSUPPORTED_FEATURE.SETTING",
        "miter does not support %s. Give it keys, such as those that `aws configure export-credentials` prints.", what);
}

/* Text that goes into a header or a host name must not be able to end it. The message never quotes it. */
static void check_word(const char *text, const char *forbidden, const char *what) {
    for (; text && *text; text++)
        if ((unsigned char)*text <= ' ' || (unsigned char)*text > '~' || strchr(forbidden, *text))
            error_raise("INVALID_CONF_VALUE.TYPE_MISMATCH", "The S3 %s holds a character that it cannot have.", what);
}

static bool take_keys(S3Config *config, const char *place, const char *access, const char *secret, const char *token) {
    if (!access != !secret)
        error_raise("INVALID_CREDENTIALS", "There is an S3 %s key but no %s key in %s.", access ? "access" : "secret",
                    access ? "secret" : "access", place);
    check_word(access, "", "access key");
    check_word(token, "", "session token");
    config->access_key = access;
    config->secret_key = secret;
    config->session_token = token;
    return access;
}

static void find_credentials(Sources *sources, S3Config *config) {
    const char *providers = setting(sources, "aws.credentials.provider");
    if (providers && strstr(providers, "Anonymous") && !strchr(providers, ',')) return;
    if (setting(sources, "assumed.role.arn")) raise_unsupported("fs.s3a.assumed.role.arn");
    if (take_keys(config, "the settings", setting(sources, "access.key"), setting(sources, "secret.key"),
                  setting(sources, "session.token")) ||
        take_keys(config, "the environment", variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
                  variable("AWS_SESSION_TOKEN")))
        return;
    static const char *const indirect[] = {"role_arn", "sso_session", "sso_start_url", "credential_process"};
    for (size_t i = 0; i < ARRAY_COUNT(indirect); i++)
        if (profile(sources, indirect[i]) && (i == 0 || !profile(sources, "aws_access_key_id")))
            raise_unsupported(arena_printf(sources->arena, "`%s` in an AWS profile", indirect[i]));
    take_keys(config, "the AWS profile", profile(sources, "aws_access_key_id"),
              profile(sources, "aws_secret_access_key"), profile(sources, "aws_session_token"));
}

static void find_encryption(const Sources *sources, S3Config *config) {
    Arena *arena = sources->arena;
    const char *method =
        either(setting(sources, "encryption.algorithm"), setting(sources, "server-side-encryption-algorithm"));
    if (!method) return;
    bool is_kms = strcmp(method, "SSE-KMS") == 0;
    if (!is_kms && strcmp(method, "AES256") != 0)
        error_raise("UNSUPPORTED_FEATURE.SETTING",
                    "miter supports fs.s3a.encryption.algorithm only as AES256 or SSE-KMS.");
    list_push(arena, &config->encryption,
              arena_printf(arena, "x-amz-server-side-encryption:%s", is_kms ? "aws:kms" : method));
    const char *key = either(setting(sources, "encryption.key"), setting(sources, "server-side-encryption.key"));
    check_word(key, "", "encryption key");
    if (is_kms && key)
        list_push(arena, &config->encryption,
                  arena_printf(arena, "x-amz-server-side-encryption-aws-kms-key-id:%s", key));
}

/* Of a host such as s3.eu-west-1.amazonaws.com. */
static const char *region_in_endpoint(Arena *arena, const char *endpoint) {
    const char *end = endpoint ? strstr(endpoint, ".amazonaws.com") : NULL, *start = end;
    while (start && start > endpoint && !strchr("./", start[-1])) start--;
    if (start && strncmp(start, "s3-", 3) == 0) start += 3;
    return start && memchr(start, '-', (size_t)(end - start)) ? arena_strndup(arena, start, (size_t)(end - start))
                                                              : NULL;
}

static const char *find_region(Sources *sources, const char *endpoint) {
    const char *region = either(setting(sources, "endpoint.region"), region_in_endpoint(sources->arena, endpoint));
    region = either(region, either(variable("AWS_REGION"), variable("AWS_DEFAULT_REGION")));
    return region ? region : either(profile(sources, "region"), "us-east-1");
}

static bool flag(const Sources *sources, const char *name, bool fallback) {
    const char *value = setting(sources, name);
    return options_boolean((OptionList){&(Option){name, value}, value != NULL}, name, fallback);
}

/* A bucket cannot stand before an address or a bare machine name, and one with dots fits no certificate. */
static bool needs_path_style(const char *host, const char *bucket) {
    size_t name_length = strcspn(host, ":");
    return strspn(host, "0123456789.") == name_length || !memchr(host, '.', name_length) || strpbrk(bucket, "._");
}

static void set_address(const Sources *sources, S3Config *config, const char *endpoint) {
    Arena *arena = sources->arena;
    check_word(endpoint, "@?#\\", "endpoint");
    const char *separator = strstr(endpoint, "://"), *host = separator ? separator + 3 : endpoint;
    config->scheme = separator ? arena_strndup(arena, endpoint, separator - endpoint)
                     : flag(sources, "connection.ssl.enabled", true) ? "https"
                                                                     : "http";
    config->host = arena_strndup(arena, host, strcspn(host, "/"));
    if (strcmp(config->host, "s3.amazonaws.com") == 0)
        config->host = arena_printf(arena, "s3.%s.amazonaws.com", config->region);
    const char *base = host + strcspn(host, "/");
    config->prefix = arena_strndup(arena, base, strlen(base) - path_has_suffix(base, "/"));
    if (flag(sources, "path.style.access", false) || needs_path_style(config->host, sources->bucket))
        config->prefix = arena_printf(arena, "%s/%s", config->prefix, sources->bucket);
    else
        config->host = arena_printf(arena, "%s.%s", sources->bucket, config->host);
}

S3Config s3_config(const Settings *settings, Arena *arena, const char *bucket, const char *region) {
    Sources sources = {settings, arena, bucket};
    S3Config config = {0};
    find_credentials(&sources, &config);
    find_encryption(&sources, &config);
    const char *endpoint =
        either(setting(&sources, "endpoint"), either(variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL")));
    if (!endpoint) endpoint = profile(&sources, "endpoint_url");
    config.region = region ? region : find_region(&sources, endpoint);
    check_word(config.region, "@?#\\/:.", "region");
    if (!endpoint)
        endpoint = arena_printf(arena, "s3.%s.amazonaws.com%s", config.region,
                                strncmp(config.region, "cn-", 3) == 0 ? ".cn" : "");
    set_address(&sources, &config, endpoint);
    return config;
}
