/* Prints what an OpenCL implementation reads from and writes to small images.
 *
 *     cc record.c -o record -lOpenCL && ./record > opencl.txt
 *
 * `opencl.rs` replays the output. Coordinates are printed in 64ths, so they are exact. */

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CHECK(call) ((void)(call), status ? fail(__LINE__) : (void)0)

struct named { const char *name; cl_uint value; size_t size; };
struct kind { const char *name; cl_mem_object_type type; int dimensions; size_t extent[3]; };

static const struct named orders[] = {
    {"rgba", CL_RGBA, 4}, {"bgra", CL_BGRA, 4}, {"argb", CL_ARGB, 4}, {"abgr", 0x10C3, 4},
    {"a", CL_A, 1},       {"r", CL_R, 1},       {"rg", CL_RG, 2},     {"ra", CL_RA, 2},
};
static const struct named channels[] = {
    {"unorm8", CL_UNORM_INT8, 1},  {"unorm16", CL_UNORM_INT16, 2}, {"snorm8", CL_SNORM_INT8, 1},
    {"snorm16", CL_SNORM_INT16, 2}, {"f16", CL_HALF_FLOAT, 2},     {"f32", CL_FLOAT, 4},
    {"u8", CL_UNSIGNED_INT8, 1},   {"u16", CL_UNSIGNED_INT16, 2},  {"u32", CL_UNSIGNED_INT32, 4},
    {"i8", CL_SIGNED_INT8, 1},     {"i16", CL_SIGNED_INT16, 2},    {"i32", CL_SIGNED_INT32, 4},
};
static const struct named modes[] = {
    {"edge", CL_ADDRESS_CLAMP_TO_EDGE, 0}, {"border", CL_ADDRESS_CLAMP, 0},
    {"repeat", CL_ADDRESS_REPEAT, 0},      {"mirror", CL_ADDRESS_MIRRORED_REPEAT, 0},
};
static const struct kind kinds[] = {
    {"2d", CL_MEM_OBJECT_IMAGE2D, 2, {5, 3, 1}},
    {"1d", CL_MEM_OBJECT_IMAGE1D, 1, {7, 1, 1}},
    {"3d", CL_MEM_OBJECT_IMAGE3D, 3, {3, 4, 2}},
    {"1d_array", CL_MEM_OBJECT_IMAGE1D_ARRAY, 1, {4, 3, 1}},
    {"2d_array", CL_MEM_OBJECT_IMAGE2D_ARRAY, 2, {3, 2, 3}},
};
static const struct kind short_row = {"2d", CL_MEM_OBJECT_IMAGE2D, 2, {2, 1, 1}};

static const char *source =
    "#define READ(kind, suffix, type, axes) kernel void read_##kind##_##suffix("
    "    read_only image##kind##_t image, global type *out, sampler_t sampler, float4 at)"
    "    { *out = read_image##suffix(image, sampler, at.axes); }\n"
    "#define WRITE(suffix, type) kernel void write_2d_##suffix("
    "    write_only image2d_t image, type texel) { write_image##suffix(image, (int2)0, texel); }\n"
    "READ(1d, f, float4, x) READ(2d, f, float4, xy) READ(3d, f, float4, xyzw)\n"
    "READ(1d_array, f, float4, xy) READ(2d_array, f, float4, xyzw)\n"
    "READ(2d, ui, uint4, xy) READ(2d, i, int4, xy)\n"
    "WRITE(f, float4) WRITE(ui, uint4) WRITE(i, int4)\n";

static cl_int status;
static cl_context context;
static cl_command_queue queue;
static cl_program program;

static void fail(int line) {
    fprintf(stderr, "record.c:%d: OpenCL error %d\n", line, status);
    exit(1);
}

static cl_uint draw(void) {
    static cl_ulong state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

/* 'f', 'u' or 'i': the kind of number that a channel reads as. */
static char number(const struct named *channel) {
    return strstr(channel->name, "norm") ? 'f' : channel->name[0];
}

static void print_bytes(const unsigned char *bytes, size_t size) {
    for (size_t n = 0; n < size; n++) printf("%02x", bytes[n]);
    printf("\n");
}

static void print_texel(const struct named *channel, const void *texel, int digits) {
    for (int n = 0; n < 4; n++) {
        if (number(channel) == 'f') printf(" %.*g", digits, ((const cl_float *)texel)[n]);
        if (number(channel) == 'u') printf(" %u", ((const cl_uint *)texel)[n]);
        if (number(channel) == 'i') printf(" %d", ((const cl_int *)texel)[n]);
    }
}

static cl_kernel kernel_for(const char *verb, const struct kind *kind,
                            const struct named *channel, cl_mem image) {
    char name[32];
    snprintf(name, sizeof name, "%s_%s_%c%s", verb, kind->name, number(channel),
             number(channel) == 'u' ? "i" : "");
    cl_kernel kernel;
    CHECK(kernel = clCreateKernel(program, name, &status));
    CHECK(status = clSetKernelArg(kernel, 0, sizeof image, &image));
    return kernel;
}

static void run(cl_kernel kernel) {
    size_t one = 1;
    CHECK(status = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL));
}

/* An image of random texels, or NULL if the implementation lacks the format. */
static cl_mem random_image(const struct kind *kind, const struct named *order,
                           const struct named *channel) {
    unsigned char bytes[512];
    const size_t *extent = kind->extent;
    size_t size = extent[0] * extent[1] * extent[2] * order->size * channel->size;
    for (size_t n = 0; n < size; n++) {
        bytes[n] = draw();
        /* Keep floats finite and of modest size. */
        if (channel->name[0] == 'f' && n % channel->size == channel->size - 1)
            bytes[n] = (bytes[n] & 0x81) | 0x3E;
    }
    cl_image_format format = {order->value, channel->value};
    cl_image_desc description = {
        .image_type = kind->type,
        .image_width = extent[0],
        .image_height = kind->dimensions > 1 ? extent[1] : 0,
        .image_depth = kind->dimensions > 2 ? extent[2] : 0,
        .image_array_size = strstr(kind->name, "array") ? extent[kind->dimensions] : 0,
    };
    cl_mem image =
        clCreateImage(context, CL_MEM_COPY_HOST_PTR, &format, &description, bytes, &status);
    if (!image) return NULL;
    printf("image %s %zu %zu %zu %s:%s ", kind->name, extent[0], extent[1], extent[2],
           order->name, channel->name);
    print_bytes(bytes, size);
    return image;
}

/* PoCL 3.1 departs from the specification twice when it picks a layer: it rounds halves up, not to
 * even, and it scales the layer like a normalised coordinate. Keep to layers where neither shows. */
static int layer(int where, int layers, int normalized) {
    if (layers == 1) return 0;
    if (normalized) return where > 64 ? 64 * (layers - 1) : 0;
    return where % 64 == 32 ? where + 1 : where;
}

/* Samples at random points, up to `reach` quarters of the image's size outside it. */
static void sample(cl_mem image, const struct kind *kind, const struct named *channel, int mode,
                   int linear, int normalized, int reach, int points) {
    cl_sampler sampler;
    cl_mem out;
    cl_uint texel[4];
    cl_filter_mode filter = linear ? CL_FILTER_LINEAR : CL_FILTER_NEAREST;
    cl_kernel kernel = kernel_for("read", kind, channel, image);
    CHECK(sampler = clCreateSampler(context, normalized, modes[mode].value, filter, &status));
    CHECK(out = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof texel, NULL, &status));
    CHECK(status = clSetKernelArg(kernel, 1, sizeof out, &out));
    CHECK(status = clSetKernelArg(kernel, 2, sizeof sampler, &sampler));
    printf("sampler %s %s %s\n", modes[mode].name, linear ? "linear" : "nearest",
           normalized ? "normalized" : "texels");
    for (int point = 0; point < points; point++) {
        cl_float at[4] = {0};
        printf("at");
        for (int axis = 0; axis < 3; axis++) {
            int size = normalized && axis < kind->dimensions ? 64 : 64 * kind->extent[axis];
            int margin = size * reach / 4;
            int where = (int)(draw() % (size + 2 * margin)) - margin;
            /* Every fourth point lies on a coarse grid, to hit edges and centres exactly. */
            if (point % 4 == 3) where = where / 32 * 32;
            if (axis >= kind->dimensions) where = layer(where, kind->extent[axis], normalized);
            at[axis] = where / 64.0f;
            printf(" %d", where);
        }
        CHECK(status = clSetKernelArg(kernel, 3, sizeof at, at));
        run(kernel);
        CHECK(status = clEnqueueReadBuffer(queue, out, CL_TRUE, 0, 16, texel, 0, NULL, NULL));
        print_texel(channel, texel, 6);
        printf("\n");
    }
}

/* Writes one random texel, with floats a little past what a normalised channel holds. */
static void write_texel(cl_mem image, const struct named *order, const struct named *channel) {
    union { cl_float f[4]; cl_uint u[4]; cl_int i[4]; } texel;
    for (int n = 0; n < 4; n++) {
        if (number(channel) == 'f') texel.f[n] = (int)(draw() % 2401 - 1200) / 1000.0f;
        if (number(channel) == 'u') texel.u[n] = draw() >> (32 - 8 * channel->size);
        if (number(channel) == 'i') texel.i[n] = (cl_int)draw() >> (32 - 8 * channel->size);
    }
    cl_kernel kernel = kernel_for("write", &short_row, channel, image);
    CHECK(status = clSetKernelArg(kernel, 1, sizeof texel, &texel));
    run(kernel);
    unsigned char bytes[16];
    size_t origin[3] = {0}, one[3] = {1, 1, 1};
    CHECK(status = clEnqueueReadImage(queue, image, 1, origin, one, 0, 0, bytes, 0, NULL, NULL));
    printf("write");
    print_texel(channel, &texel, 4);
    printf(" ");
    print_bytes(bytes, order->size * channel->size);
}

int main(void) {
    cl_platform_id platform;
    cl_device_id device;
    char version[256];
    CHECK(status = clGetPlatformIDs(1, &platform, NULL));
    CHECK(status = clGetPlatformInfo(platform, CL_PLATFORM_VERSION, 256, version, NULL));
    CHECK(status = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    CHECK(context = clCreateContext(NULL, 1, &device, NULL, NULL, &status));
    CHECK(queue = clCreateCommandQueue(context, device, 0, &status));
    CHECK(program = clCreateProgramWithSource(context, 1, &source, NULL, &status));
    CHECK(status = clBuildProgram(program, 1, &device, "", NULL, NULL));
    printf("# Recorded by record.c from %s\n", version);

    /* Every kind with every sampler. OpenCL repeats and mirrors only normalised coordinates. */
    for (size_t k = 0; k < COUNT(kinds); k++) {
        const struct named *channel = &channels[k + (k == 4)];
        cl_mem image;
        CHECK(image = random_image(&kinds[k], &orders[0], channel));
        for (int mode = 0; mode < 4; mode++)
            for (int linear = 0; linear < 2; linear++)
                for (int normalized = mode >= 2; normalized < 2; normalized++)
                    sample(image, &kinds[k], channel, mode, linear, normalized, mode < 2 ? 1 : 9, 12);
    }

    /* Every format that the implementation has: read, border colour and write. */
    for (size_t o = 0; o < COUNT(orders); o++)
        for (size_t c = 0; c < COUNT(channels); c++) {
            /* PoCL 3.1 accepts a lone f16 channel, but reads every texel as 234. */
            if (orders[o].size == 1 && channels[c].value == CL_HALF_FLOAT) continue;
            cl_mem image = random_image(&short_row, &orders[o], &channels[c]);
            if (!image) continue;
            sample(image, &short_row, &channels[c], 0, 0, 0, 0, 2);
            sample(image, &short_row, &channels[c], 1, 0, 0, 16, 1);
            write_texel(image, &orders[o], &channels[c]);
        }
    return 0;
}
