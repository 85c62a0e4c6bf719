#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/parse/syntax.h"

static const char *const keywords[] = {"and", "or", "not", "if", "else", "in", NULL};
static const char *const pairs[] = {
    "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "+=", "-=", "*=", "/=", "&&", "||", NULL};

/* What people who come from other languages type. */
static const struct {
    const char *token;
    const char *advice;
} habits[] = {
    {"&&", "; write 'and'"},
    {"||", "; write 'or'"},
    {"!", "; write 'not'"},
    {"?", "; a choice is written 'a if condition else b'"},
    {"=", "; to compare, write '=='"},
    {"/=", "; write 'v = v / e'"},
    {"@", "; a matrix product is dot(a, b, over=k)"},
    {":", "; there are no slices: index with an axis"},
    {";", "; give each statement a string of its own"},
    {"'", "; the text has no closing quote"},
    {"\"", "; the text has no closing quote"},
};

static bool is_word_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static const char *word_end(const char *text)
{
    while (is_word_character(*text))
        text++;
    return text;
}

bool ck_is_name(const char *text)
{
    const char *end = word_end(text);
    return end > text && !*end && end - text <= CK_MAX_NAME_BYTES && !is_digit(*text) &&
           ck_word_find(keywords, text) < 0;
}

static const char *number_end(const char *start)
{
    bool is_hexadecimal = start[0] == '0' && tolower((unsigned char)start[1]) == 'x';
    const char *end = word_end(start);
    if (*end == '.')
        end = word_end(end + 1);
    if (!is_hexadecimal && tolower((unsigned char)end[-1]) == 'e' && (*end == '+' || *end == '-'))
        end = word_end(end + 1);
    return end;
}

static const char *sign_end(const char *start)
{
    for (const char *const *pair = pairs; *pair; pair++) {
        if (strncmp(start, *pair, 2) == 0)
            return start + 2;
    }
    const char *end = start + 1;
    while ((*end & 0xC0) == 0x80)
        end++;
    return end;
}

const char *ck_skip_blanks(const char *text)
{
    while (isspace((unsigned char)*text) || *text == '#')
        text += *text == '#' ? strcspn(text, "\n") : 1;
    return text;
}

void ck_parser_advance(ck_parser *parser)
{
    const char *start = ck_skip_blanks(parser->token + parser->token_length);
    for (const char *passed = parser->token; passed < start; passed++)
        parser->column += (*passed & 0xC0) != 0x80;
    const char *closing = *start == '\'' || *start == '"' ? strchr(start + 1, *start) : NULL;
    const char *end = start;
    if (!*start) {
        parser->token_kind = CK_TOKEN_END;
    } else if (is_digit(*start) || (*start == '.' && is_digit(start[1]))) {
        parser->token_kind = CK_TOKEN_NUMBER;
        end = number_end(start);
    } else if (is_word_character(*start)) {
        parser->token_kind = CK_TOKEN_WORD;
        end = word_end(start);
    } else {
        parser->token_kind = closing ? CK_TOKEN_TEXT : CK_TOKEN_SIGN;
        end = closing ? closing + 1 : sign_end(start);
    }
    parser->token = start;
    parser->token_length = (int)(end - start);
}

bool ck_parser_start(ck_parser *parser)
{
    if (strnlen(parser->text, CK_MAX_STRING_BYTES + 1) > CK_MAX_STRING_BYTES)
        return ck_fail_in(parser->error, CK_ERROR_LIMIT, parser->place, 0, "a string may have %d bytes",
                          CK_MAX_STRING_BYTES);
    parser->token = parser->text;
    parser->token_length = 0;
    parser->column = 1;
    ck_parser_advance(parser);
    return true;
}

bool ck_parser_sees(const ck_parser *parser, const char *token)
{
    return *parser->token == *token && strncmp(parser->token, token, (size_t)parser->token_length) == 0 &&
           token[parser->token_length] == '\0';
}

bool ck_parser_accept(ck_parser *parser, const char *token)
{
    if (!ck_parser_sees(parser, token))
        return false;
    ck_parser_advance(parser);
    return true;
}

void ck_parser_complain(ck_parser *parser, const char *wanted)
{
    const char *advice = *parser->token & 0x80 ? "; this character is not ASCII, so type it again" : "";
    for (size_t at = 0; at < CK_LENGTH(habits); at++) {
        if (ck_parser_sees(parser, habits[at].token))
            advice = habits[at].advice;
    }
    const char *found = parser->token_kind == CK_TOKEN_END
                            ? "the end"
                            : ck_arena_format(parser->arena, "'%.*s'", parser->token_length, parser->token);
    ck_place_error(parser->error, CK_ERROR_INVALID_KERNEL, parser->place, parser->column,
                   "expected %s, not %s%s", wanted, found, advice);
}

bool ck_parser_expect(ck_parser *parser, const char *token)
{
    if (ck_parser_accept(parser, token))
        return true;
    ck_parser_complain(parser, ck_arena_format(parser->arena, "'%s'", token));
    return false;
}

bool ck_parser_finish(ck_parser *parser)
{
    if (parser->token_kind == CK_TOKEN_END)
        return true;
    ck_parser_complain(parser, "an operator or the end");
    return false;
}

/* Stops growing at CK_WIDE_LIMIT. */
static bool read_digits(const char *digits, int base, ck_wide *value)
{
    static const char known[] = "0123456789abcdef";
    for (const char *at = digits; *at; at++) {
        const char *digit = memchr(known, tolower((unsigned char)*at), (size_t)base);
        if (!digit)
            return false;
        *value = *value >= CK_WIDE_LIMIT / base ? CK_WIDE_LIMIT : *value * base + (digit - known);
    }
    return *digits != '\0';
}

static int base_of(const char *number)
{
    switch (number[0] == '0' ? tolower((unsigned char)number[1]) : 0) {
    case 'x':
        return 16;
    case 'o':
        return 8;
    case 'b':
        return 2;
    default:
        return 10;
    }
}

bool ck_parser_number(ck_parser *parser, ck_expression *literal)
{
    char *number = ck_arena_allocate(parser->arena, (size_t)parser->token_length + 2);
    for (int at = 0, length = 0; at < parser->token_length; at++) {
        if (parser->token[at] != '_')
            number[length++] = parser->token[at];
    }
    int base = base_of(number);
    if (read_digits(base == 10 ? number : number + 2, base, &literal->integer)) {
        literal->kind = CK_SYNTAX_INTEGER;
        return literal->integer < CK_WIDE_LIMIT ||
               ck_fail_in(parser->error, CK_ERROR_INVALID_KERNEL, parser->place, literal->column,
                          "this integer is too large; write it as a float");
    }
    char *end = NULL;
    literal->kind = CK_SYNTAX_REAL;
    literal->integer = 0;
    literal->real = strtod(number, &end);
    return (base == 10 && !*end) || ck_fail_in(parser->error, CK_ERROR_INVALID_KERNEL, parser->place,
                                               literal->column, "'%s' is not a number", number);
}
