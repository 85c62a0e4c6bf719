#include "codegen/parse/place.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

enum {
    LONGEST_SUGGESTED = 64
};

static const ck_place *place_below(ck_arena *arena, const ck_place *place, const char *pointer)
{
    ck_place *below = CK_NEW(arena, ck_place);
    *below = *place;
    below->pointer = pointer;
    return below;
}

const ck_place *ck_place_member(ck_arena *arena, const ck_place *place, const char *key)
{
    char *pointer = ck_arena_allocate(arena, strlen(place->pointer) + 2 * strlen(key) + 2);
    char *end = stpcpy(pointer, place->pointer);
    *end++ = '/';
    for (; *key; key++) {
        if (*key == '~' || *key == '/')
            end = stpcpy(end, *key == '~' ? "~0" : "~1");
        else
            *end++ = *key;
    }
    return place_below(arena, place, pointer);
}

const ck_place *ck_place_item(ck_arena *arena, const ck_place *place, int index)
{
    return place_below(arena, place, ck_arena_format(arena, "%s/%d", place->pointer, index));
}

ck_location ck_place_locate(const ck_place *place, int column)
{
    return place->library ? (ck_location){"/kernel", 0} : (ck_location){place->pointer, column};
}

void ck_place_error(ck_error *error, ck_error_kind kind, const ck_place *place, int column,
                    const char *format, ...)
{
    CK_AUTO(ck_text) message = {0};
    va_list arguments;
    va_start(arguments, format);
    ck_text_format_list(&message, format, arguments);
    va_end(arguments);
    if (place->library)
        ck_text_format(&message, " (in the library's %s, at %s)", place->library, place->pointer);
    ck_error_set(error, kind, ck_place_locate(place, column), "%s", ck_text_string(&message));
}

/* In half edits, so that a change of case is nearer than any other. Swapping two neighbours is one edit. */
static int distance_between(const char *a, int a_length, const char *b, int b_length)
{
    uint8_t cost[LONGEST_SUGGESTED + 1][LONGEST_SUGGESTED + 1];
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = (uint8_t)(2 * (i + j));
                continue;
            }
            bool is_same_letter = tolower((unsigned char)a[i - 1]) == tolower((unsigned char)b[j - 1]);
            int64_t best = cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]) + !is_same_letter;
            best = ck_min(best, ck_min(cost[i - 1][j], cost[i][j - 1]) + 2);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = ck_min(best, cost[i - 2][j - 2] + 2);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a_length][b_length];
}

static bool has_doubled_letter(const char *word, const char *meant)
{
    size_t same = 0;
    while (word[same] && word[same] == meant[same])
        same++;
    return same > 0 && word[same] == word[same - 1] && strcmp(word + same + 1, meant + same) == 0;
}

void ck_suggestion_offer(ck_suggestion *suggestion, const char *candidate)
{
    int word_length = (int)strnlen(suggestion->word, LONGEST_SUGGESTED + 1);
    int length = (int)strnlen(candidate, LONGEST_SUGGESTED + 1);
    if (word_length > LONGEST_SUGGESTED || length > LONGEST_SUGGESTED)
        return;
    int distance = distance_between(suggestion->word, word_length, candidate, length);
    int64_t longer = ck_max(word_length, length);
    int64_t allowed = longer == 1 ? 1 : 2 * ck_max(longer / 3, 1);
    /* Among equals, a key struck twice is the likeliest: "expp" was "exp", not "exp2". Next is a word of the
     * same length: "form" was "from", not "for". */
    int remoteness =
        3 * distance + (has_doubled_letter(suggestion->word, candidate) ? 0 : 1 + (length != word_length));
    if (distance > 0 && distance <= allowed &&
        (!suggestion->nearest || remoteness < suggestion->remoteness)) {
        suggestion->nearest = candidate;
        suggestion->remoteness = remoteness;
    }
}

const char *ck_suggestion_text(ck_arena *arena, const ck_suggestion *suggestion)
{
    return suggestion->nearest ? ck_arena_format(arena, "; did you mean '%s'?", suggestion->nearest) : "";
}

int ck_word_find(const char *const *words, const char *word)
{
    for (int at = 0; words[at]; at++) {
        if (strcmp(words[at], word) == 0)
            return at;
    }
    return -1;
}

const char *ck_word_hint(ck_arena *arena, const char *const *words, const char *word)
{
    ck_suggestion suggestion = {.word = word};
    CK_AUTO(ck_text) all = {0};
    for (int at = 0; words[at]; at++) {
        ck_suggestion_offer(&suggestion, words[at]);
        ck_text_format(&all, "%s%s", at ? ", " : "; the choices are ", words[at]);
    }
    return suggestion.nearest ? ck_suggestion_text(arena, &suggestion)
                              : ck_arena_copy(arena, all.data, all.length);
}
