// A depthwise filter whose channels lie across the lanes; over cpu_ahead.h:
//
//     sums[place, channel] (+)= sum over line and tap of weights[line][tap, channel] * lines[line][first +
//     step * place + tap, channel]
//
// The weights of a vector of channels stay in registers while it slides along the lines. Each element is
// loaded once, where it lies, and goes into all the sums that are under way.

#ifndef MOST_SLIDING_TAPS
#define MOST_SLIDING_TAPS 9 // and as many lines

typedef enum {
    OF_f32,
    OF_f16,
    OF_bf16
} sliding_type;

// What is known when the code is made.
typedef struct {
    int lines, taps, step;
    sliding_type type;
    bool shares_weights, accumulates;
    int fetches;
    i64 tap_stride, sums_stride;
} slide_form;

typedef struct {
    const void *lines[MOST_SLIDING_TAPS]; // at `first`; null for one that lies outside the tensor
    const f32 *weights[MOST_SLIDING_TAPS];
    f32 *sums;
    i64 first, size, stride; // along a line
    i64 line_stride;
    i64 places, channels, existing_channels;
} slide;

typedef struct {
    f32v weights[MOST_SLIDING_TAPS][MOST_SLIDING_TAPS];
    f32v sums[MOST_SLIDING_TAPS]; // the newest first
    const char *at[MOST_SLIDING_TAPS];
    i64 strides[MOST_SLIDING_TAPS];
    const char *ahead; // in the last of the next slide's lines
    i64 ahead_stride, line_stride;
} slider;

INLINE f32v load_sliding(const void *from, sliding_type type, i64 lanes)
{
    return type == OF_f32   ? vload_f32(from, 0, lanes)
           : type == OF_f16 ? vf32_from_f16(vload_u16(from, 0, lanes))
                            : vf32_from_bf16(vload_u16(from, 0, lanes));
}

INLINE void take_column(slider *s, slide_form form, int tap, i64 lanes)
{
    UNROLLED for (int line = 0; line < form.lines; line++)
    {
        f32v x = lanes ? load_sliding(s->at[line], form.type, lanes) : (f32v){0};
#if HAS_AVX2 || HAS_AVX512
        __asm__("" : "+x"(x)); // GCC would load it again for each sum
#endif
        UNROLLED for (int age = 0; age * form.step + tap < form.taps; age++) s->sums[age] =
            vmultiply_add(s->weights[line][age * form.step + tap], x, s->sums[age]);
    }
}

// Takes the columns from `index` on, and gives the sum that they complete. With a null `p` they all exist.
INLINE f32v slide_on(slider *s, slide_form form, const slide *p, i64 index, i64 lanes)
{
    UNROLLED for (int tap = 0; tap < form.step; tap++)
    {
        if (p && (u64)(index + tap) >= (u64)p->size)
            take_column(s, form, tap, 0);
        else
            take_column(s, form, tap, lanes);
        UNROLLED for (int line = 0; line < form.lines; line++) s->at[line] += s->strides[line];
    }
    UNROLLED for (int line = 0; line < form.step && line < form.lines; line++)
        __builtin_prefetch(s->ahead - line * s->line_stride, 0, 2);
    s->ahead += s->ahead_stride;
    const int oldest = (form.taps - 1) / form.step;
    const f32v done = s->sums[oldest];
    UNROLLED for (int age = oldest; age > 0; age--) s->sums[age] = s->sums[age - 1];
    s->sums[0] = (f32v){0};
    return done;
}

INLINE void put_sum(f32 *sum, f32v done, slide_form form)
{
    AT(f32, *sum) = form.accumulates ? AT(f32, *sum) + done : done;
}

INLINE void slide_along(const slide *p, fetcher *ahead, const slide_form form)
{
    const i64 bytes = form.type == OF_f32 ? 4 : 2, early_steps = (form.taps - 1) / form.step;
    const i64 first = p->first + early_steps * form.step;
    const i64 inner_places = first < 0 ? 0 : lesser(p->places, (p->size - first) / form.step);
    // Where the tile has all the channels, the next lines are fetched in the order that they lie in.
    const bool is_dense = p->stride == p->channels;
    const char *const next = p->lines[form.lines - 1] + form.step * p->line_stride * bytes;
    fetcher own = *ahead;
    slider s;
    s.ahead = next;
    s.ahead_stride = (is_dense ? LANES : p->stride) * form.step * bytes;
    s.line_stride = p->line_stride * bytes;
    for (i64 channel = 0; channel < p->channels; channel += LANES) {
        const i64 lanes = p->existing_channels - channel;
        s.ahead = is_dense ? next + channel * p->places * form.step * bytes : next + channel * bytes;
        UNROLLED for (int line = 0; line < form.lines; line++)
        {
            s.at[line] = p->lines[line] ? p->lines[line] + channel * bytes : (const void *)zero_row;
            s.strides[line] = p->lines[line] ? p->stride * bytes : 0;
            UNROLLED for (int tap = 0; tap < form.taps; tap++)
            {
                const f32 *weight = p->weights[line] + tap * form.tap_stride;
                s.weights[line][tap] = form.shares_weights ? SPLAT(f32, *weight) : AT(f32, weight[channel]);
            }
        }
        UNROLLED for (int age = 0; age < form.taps; age++) s.sums[age] = (f32v){0};
        UNROLLED for (int early = 0; early < early_steps; early++)
            slide_on(&s, form, p, p->first + early * form.step, lanes);
        f32 *sum = p->sums + channel;
        i64 place = lanes >= LANES && inner_places > 0 ? inner_places : 0;
        f32 *const end = sum + place * form.sums_stride;
        if (has_lines_to_fetch(&own)) {
            for (; LIKELY(sum < end); sum += form.sums_stride, fetch_on(&own, form.fetches))
                put_sum(sum, slide_on(&s, form, 0, 0, LANES), form);
        }
        for (; LIKELY(sum < end); sum += form.sums_stride)
            put_sum(sum, slide_on(&s, form, 0, 0, LANES), form);
        for (; place < p->places; place++, sum += form.sums_stride)
            put_sum(sum, slide_on(&s, form, p, first + place * form.step, lanes), form);
    }
    *ahead = own;
}
#endif
