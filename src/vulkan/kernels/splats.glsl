// A tile's batches of splats, and the light that each thread's pixels have left.

#define FIELDS 10
#define LEAST_ALPHA (1.0 / 255.0)
#define MOST_ALPHA 0.99
#define LEAST_LIGHT 1e-4

shared vec2 centres[BATCH];
shared vec4 forms[BATCH]; // a, b, c and the opacity
shared vec4 channels[BATCH];
shared uint lit_batch; // the latest at whose start some pixel had light

float light[PIXELS];
uint batch_number = 0;

void begin_tile(uint height, uint width)
{
    find_tile(height, width);
    [[unroll]] for (uint k = 0; k < PIXELS; k++)
        light[k] = float(has_pixel(k));
}

bool is_lit()
{
    bool lit = false;
    [[unroll]] for (uint k = 0; k < PIXELS; k++)
        lit = lit || light[k] >= LEAST_LIGHT;
    return lit;
}

vec2 fields_at(uint at) { return vec2(source0(at), source0(at + 1)); }

// Gives their number, or 0 once the whole tile is dark. All threads must call it.
uint load_splats()
{
    uint thread = gl_LocalInvocationIndex;
    batch_number++;
    if (is_lit())
        atomicExchange(lit_batch, batch_number);
    uint count = next_batch();
    count = lit_batch == batch_number ? count : 0;
    if (thread < count) {
        uint at = FIELDS * (image * ITEMS + batch[thread]);
        centres[thread] = fields_at(at);
        forms[thread] = vec4(fields_at(at + 2), fields_at(at + 4));
        channels[thread] = vec4(fields_at(at + 6), fields_at(at + 8));
    }
    barrier();
    return count;
}

vec2 offset_of(uint slot, uint k) { return vec2(first_pixel + uvec2(0, k)) + 0.5 - centres[slot]; }
float falloff_of(vec4 form, vec2 d) { return exp((form.x * d.x + form.y * d.y) * d.x + form.z * d.y * d.y); }
bool shows(float alpha, uint k) { return alpha >= LEAST_ALPHA && light[k] >= LEAST_LIGHT; }
