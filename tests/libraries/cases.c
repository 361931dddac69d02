// An op library that does what its script says. support/cases.py writes a script into a copy of the
// binary, so one compilation serves every sound and faulty library of the tests.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef ENTRY
#define ENTRY RegisterCustomOps
#endif

enum { MOST = 8, PAGE = 4096 };

// Pairs of NUL-terminated words, a verb and its argument, up to an empty verb.
__attribute__((visibility("hidden"))) char script[32768] = "@script@";

typedef struct {
  int count, types[MOST], options[MOST], arity, homogeneous;
} Side;

typedef struct {
  char type, absent;  // i, f or s; then optional, required, crash, uninitialised or secret
  double fallback;
  const char* name;
} Attribute;

typedef struct Spec {
  const struct Spec* previous;
  const OrtCustomOp* address;
  const char *name, *provider, *quirk, *shape;
  Side in, out;
  int start, end, writes, attribute_count;
  Attribute attributes[MOST];
} Spec;

typedef struct {
  const Spec* spec;
  int64_t ints[MOST];
  float floats[MOST];
} Kernel;

static const OrtApi* api;
static const Spec* newest;

static int is(const char* word, const char* other) { return word && !strcmp(word, other); }
static int* volatile nowhere;
static void crash(void) { *nowhere = 0; }
static OrtStatus* fail(const char* text) { return api->CreateStatus(ORT_FAIL, text); }

static int succeeded(OrtStatus* status) {
  if (status) api->ReleaseStatus(status);
  return !status;
}

static int host_is_ort(void) {
  Dl_info host;
  return dladdr((void*)api->CreateStatus, &host) && strstr(strrchr(host.dli_fname, '/'), "onnxruntime");
}

static const Spec* spec_of(const OrtCustomOp* op) {
  const Spec* spec = newest;
  while (spec->address != op && spec->previous) spec = spec->previous;
  return spec;
}

// Reading the signature.

#define GETTER(type, function, value, ...)                     \
  static type function(const OrtCustomOp* op, ##__VA_ARGS__) { \
    const Spec* s = spec_of(op);                               \
    return (type)(value);                                      \
  }
GETTER(const char*, get_name, s->name)
GETTER(const char*, get_provider, s->provider)
GETTER(size_t, input_count, is(s->quirk, "absurd_inputs") ? -1 : s->in.count)
GETTER(size_t, output_count, is(s->quirk, "absurd_outputs") ? -1 : s->out.count)
GETTER(ONNXTensorElementDataType, input_type, is(s->quirk, "type_crashes") ? *nowhere : s->in.types[i],
       size_t i)
GETTER(ONNXTensorElementDataType, output_type, s->out.types[i], size_t i)
GETTER(OrtCustomOpInputOutputCharacteristic, input_option, s->in.options[i], size_t i)
GETTER(OrtCustomOpInputOutputCharacteristic, output_option, s->out.options[i], size_t i)
GETTER(OrtMemType, input_memory, is(s->quirk, "cpu_input") ? OrtMemTypeCPUInput : OrtMemTypeDefault, size_t i)
GETTER(int, input_arity, s->in.arity)
GETTER(int, output_arity, s->out.arity)
GETTER(int, input_homogeneous, s->in.homogeneous)
GETTER(int, output_homogeneous, s->out.homogeneous)
GETTER(int, start_version, s->start)
GETTER(int, end_version, s->end)

static int indices[] = {0, 5};
static size_t near_pair(int** input, int** output) { return *input = *output = indices, 1; }
static size_t far_pair(int** input, int** output) { return *input = indices + 1, *output = indices, 1; }
static void release_pairs(int* input, int* output) {}

#define TRY(call)                  \
  do {                             \
    OrtStatus* failed = api->call; \
    if (failed) return failed;     \
  } while (0)

// Output 0 gets the op's own type for it, or int64, and the sizes of input 0.
// "minus_two" marks a symbolic size as ORT's C++ API does, and "null_names" names no size.
// "two_outputs" sets output 1 too.
// "counts_text" gives double if the attribute `text` is reported with an odd length.
static OrtStatus* make_shape(const Spec* s, OrtShapeInferContext* context) {
  OrtTensorTypeAndShapeInfo *input, *made;
  int64_t dims[MOST];
  const char* names[MOST] = {NULL};
  size_t rank, length = 0;
  TRY(ShapeInferContext_GetInputTypeShape(context, 0, &input));
  TRY(GetDimensionsCount(input, &rank));
  TRY(GetDimensions(input, dims, MOST));
  for (size_t i = 0; i < rank; i++) dims[i] -= dims[i] < 0 && is(s->shape, "minus_two");
  if (is(s->shape, "counts_text")) {
    const OrtOpAttr* attribute;
    char text[256];
    if (succeeded(api->ShapeInferContext_GetAttribute(context, "text", &attribute)))
      TRY(ReadOpAttr(attribute, ORT_OP_ATTR_STRING, text, sizeof text, &length));
  }
  int type = s->out.types[0] ? s->out.types[0] : ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
  TRY(CreateTensorTypeAndShapeInfo(&made));
  TRY(SetTensorElementType(made, length % 2 ? ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE : type));
  TRY(SetDimensions(made, dims, rank));
  for (size_t i = 0; i < rank && !is(s->shape, "null_names"); i++) names[i] = "";
  TRY(SetSymbolicDimensions(made, names, rank));
  TRY(ShapeInferContext_SetOutputTypeShape(context, 0, made));
  if (is(s->shape, "two_outputs")) TRY(ShapeInferContext_SetOutputTypeShape(context, 1, made));
  api->ReleaseTensorTypeAndShapeInfo(made);
  return NULL;
}

static OrtStatus* infer_shape(const OrtCustomOp* op, OrtShapeInferContext* context) {
  if (!is(spec_of(op)->shape, "True")) return make_shape(spec_of(op), context);
  const char* quirk = spec_of(op)->quirk;
  if (is(quirk, "shape_fails")) return fail("no shape today");
  if (is(quirk, "shape_crashes")) crash();
  OrtTensorTypeAndShapeInfo* input;
  size_t rank;
  OrtStatus* status = api->ShapeInferContext_GetInputTypeShape(context, 0, &input);
  if (status || (status = api->GetDimensionsCount(input, &rank))) return status;
  if (is(quirk, "shape_needs_matrix") && rank != 2) crash();
  return api->ShapeInferContext_SetOutputTypeShape(context, 0, input);
}

// Kernels.

static int is_secret(const char* text) {  // "open sesame", which a search cannot find in the binary
  uint32_t hash = 0;
  while (*text) hash = hash * 31 + (unsigned char)*text++;
  return hash == 0xf7d5d04eu;
}

static OrtStatus* read_attribute(Kernel* kernel, int i, const OrtKernelInfo* info) {
  const Attribute* a = &kernel->spec->attributes[i];
  if (a->absent == 'o') kernel->ints[i] = a->type == 'i' ? a->fallback : 0;
  if (a->absent == 'o') kernel->floats[i] = a->type == 'f' ? a->fallback : 0;
  char text[256] = "";
  size_t size = sizeof text;
  OrtStatus* status = a->type == 'i'   ? api->KernelInfoGetAttribute_int64(info, a->name, &kernel->ints[i])
                      : a->type == 'f' ? api->KernelInfoGetAttribute_float(info, a->name, &kernel->floats[i])
                                       : api->KernelInfoGetAttribute_string(info, a->name, text, &size);
  if (!status) return a->absent == 's' && !is_secret(text) ? fail("that is not the password") : NULL;
  if (a->absent == 'r' || a->absent == 's') return status;
  if (a->absent == 'c') crash();
  api->ReleaseStatus(status);
  return NULL;
}

static OrtStatus* create_v2(const OrtCustomOp* op, const OrtApi* given, const OrtKernelInfo* info,
                            void** made) {
  const Spec* spec = spec_of(op);
  const char* quirk = spec->quirk;
  if (is(quirk, "create_crashes") || (is(quirk, "create_crashes_in_ort") && host_is_ort())) crash();
  if (is(quirk, "create_fails") || (is(quirk, "create_fails_in_ort") && host_is_ort()))
    return fail("no kernel today");
  while (is(quirk, "create_hangs_in_ort") && host_is_ort()) pause();
  if (is(quirk, "create_calls_18")) {
    OrtAllocator* allocator;
    if (succeeded(api->KernelInfoGetAllocator(info, OrtMemTypeDefault, &allocator)))
      api->ReleaseAllocator(allocator);
  }
  if (is(quirk, "create_needs_constant")) {
    int constant = 0;
    const OrtValue* value;
    if (!succeeded(api->KernelInfoGetConstantInput_tensor(info, 0, &constant, &value)) || !constant)
      return fail("input 0 must be a constant");
  }
  Kernel* kernel = malloc(sizeof *kernel);
  kernel->spec = spec;
  for (int i = 0; i < spec->attribute_count; i++) {
    OrtStatus* status = read_attribute(kernel, i, info);
    if (status) return free(kernel), status;
  }
  *made = kernel;
  return NULL;
}

static void* create_v1(const OrtCustomOp* op, const OrtApi* given, const OrtKernelInfo* info) {
  void* kernel = NULL;
  if (create_v2(op, given, info, &kernel)) abort();
  return kernel;
}

static void destroy(void* kernel) {
  if (is(((Kernel*)kernel)->spec->quirk, "destroy_crashes")) crash();
  free(kernel);
}

// Fills every output, in the shape of input 0, with the op's number or else its first attribute.
static OrtStatus* compute_v2(void* state, OrtKernelContext* context) {
  const Kernel* kernel = state;
  const Spec* spec = kernel->spec;
  if (is(spec->quirk, "compute_crashes")) crash();
  double number = spec->writes;
  if (is(spec->quirk, "writes_attribute"))
    number = spec->attributes[0].type == 'i' ? (double)kernel->ints[0] : kernel->floats[0];
  int64_t shape[MOST] = {1};
  size_t rank = 1, inputs, outputs, size = 1;
  const OrtValue* input = NULL;
  OrtTensorTypeAndShapeInfo* info;
  TRY(KernelContext_GetInputCount(context, &inputs));
  if (inputs) TRY(KernelContext_GetInput(context, 0, &input));
  if (input) {
    TRY(GetTensorTypeAndShape(input, &info));
    TRY(GetDimensionsCount(info, &rank));
    TRY(GetDimensions(info, shape, rank));
    TRY(GetTensorShapeElementCount(info, &size));
    api->ReleaseTensorTypeAndShapeInfo(info);
  }
  TRY(KernelContext_GetOutputCount(context, &outputs));
  for (size_t i = 0; i < outputs; i++) {
    OrtValue* output;
    void* data;
    ONNXTensorElementDataType type;
    TRY(KernelContext_GetOutput(context, i, shape, rank, &output));
    if (!output) continue;
    TRY(GetTensorTypeAndShape(output, &info));
    TRY(GetTensorElementType(info, &type));
    api->ReleaseTensorTypeAndShapeInfo(info);
    TRY(GetTensorMutableData(output, &data));
    for (size_t j = 0; j < size; j++) {
      if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) ((float*)data)[j] = number;
      if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE) ((double*)data)[j] = number;
      if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64) ((int64_t*)data)[j] = number;
    }
  }
  return NULL;
}

static void compute_v1(void* kernel, OrtKernelContext* context) {
  if (compute_v2(kernel, context)) abort();
}

// Registration.

static const OrtCustomOp sound = {
    17,           create_v1,    get_name,          get_provider, input_type,         input_count,
    output_type,  output_count, compute_v1,        destroy,      input_option,       output_option,
    input_memory, input_arity,  input_homogeneous, output_arity, output_homogeneous, create_v2,
    compute_v2,   NULL,         start_version,     end_version};

static void add_parameter(Side* side, const char* text) {
  sscanf(text, "%d %d", &side->types[side->count], &side->options[side->count]);
  side->count++;
}

// The verbs that describe the op being made.
static void describe(Spec* s, OrtCustomOp* op, const char* verb, const char* text) {
  if (is(verb, "provider")) s->provider = text;
  if (is(verb, "quirk")) s->quirk = text;
  if (is(verb, "input")) add_parameter(&s->in, text);
  if (is(verb, "output")) add_parameter(&s->out, text);
  if (is(verb, "arity")) sscanf(text, "%d %d", &s->in.arity, &s->out.arity);
  if (is(verb, "homogeneous")) sscanf(text, "%d %d", &s->in.homogeneous, &s->out.homogeneous);
  if (is(verb, "opsets")) sscanf(text, "%d %d", &s->start, &s->end);
  if (is(verb, "writes")) s->writes = atoi(text);
  if (is(verb, "version")) op->version = atoi(text);
  if (is(verb, "shape")) op->InferOutputShapeFn = infer_shape, s->shape = text;
  if (is(verb, "inplace")) op->GetMayInplace = is(text, "far") ? far_pair : near_pair;
  if (is(verb, "inplace")) op->ReleaseMayInplace = release_pairs;
  if (is(verb, "alias")) op->GetAliasMap = is(text, "far") ? far_pair : near_pair;
  if (is(verb, "alias")) op->ReleaseAliasMap = release_pairs;
  if (is(verb, "null")) ((void**)op)[atoi(text)] = NULL;
  if (is(verb, "null_name")) s->name = NULL;
  if (is(verb, "attribute")) {
    Attribute* a = &s->attributes[s->attribute_count++];
    int name;
    sscanf(text, "%c %c %lf %n", &a->type, &a->absent, &a->fallback, &name);
    a->name = text + name;
  }
}

// A copy of the op's first `words` words that ends a page. The next page holds garbage or is a guard.
static OrtCustomOp* cut_short(const OrtCustomOp* op, int words, int guard) {
  char* pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(pages + PAGE, 0xa5, PAGE);
  if (guard) mprotect(pages + PAGE, PAGE, PROT_NONE);
  return memcpy(pages + PAGE - words * sizeof(void*), op, words * sizeof(void*));
}

OrtStatus* ENTRY(OrtSessionOptions* options, const OrtApiBase* base) {
  static int calls;
  static OrtCustomOpDomain* kept;
  OrtCustomOpDomain *domain = NULL, *earlier = kept;
  OrtCustomOp local, *op = NULL;
  Spec* spec = NULL;
  int minor = atoi(base->GetVersionString() + 2), skip = 0;
  calls++;
  for (const char *verb = script, *text; *verb; verb = text + strlen(text) + 1) {
    text = verb + strlen(verb) + 1;
    if (is(verb, "end_if")) skip = 0;
    if (skip) continue;
    if (is(verb, "if_call")) skip = (calls > 1) != is(text, "later");
    if (is(verb, "if_release")) skip = minor < atoi(text);
    if (is(verb, "if_before")) skip = strverscmp(base->GetVersionString(), text) >= 0;
    if (is(verb, "if_ort")) skip = !host_is_ort();
    if (is(verb, "api")) api = base->GetApi(is(text, "host") ? minor : atoi(text));
    if (is(verb, "api_or")) api = api ? api : base->GetApi(atoi(text));
    if (is(verb, "print")) printf("%s\n", text), fflush(stdout);
    if (is(verb, "return")) return *text ? fail(text) : NULL;
    if (is(verb, "crash")) crash();
    if (is(verb, "abort")) abort();
    if (is(verb, "exit")) exit(atoi(text));
    while (is(verb, "hang")) pause();
    if (is(verb, "domain")) {
      TRY(CreateCustomOpDomain(text, &domain));
      kept = domain;
    }
    if (is(verb, "reuse_domain")) domain = earlier;
    if (is(verb, "add_domain")) TRY(AddCustomOpDomain(options, domain));
    if (is(verb, "release_domain")) api->ReleaseCustomOpDomain(is(text, "earlier") ? earlier : domain);
    if (is(verb, "op")) {
      op = memcpy(malloc(sizeof sound), &sound, sizeof sound);
      spec = malloc(sizeof *spec);
      *spec = (Spec){.previous = newest, .name = text};
      newest = spec;
    }
    if (op) describe(spec, op, verb, text);
    if (is(verb, "garbage") || is(verb, "guard")) op = cut_short(op, atoi(text), is(verb, "guard"));
    if (is(verb, "on_stack")) op = memcpy(&local, op, sizeof local);
    if (is(verb, "add_op")) TRY(CustomOpDomain_Add(domain, spec->address = op));
    if (is(verb, "add_null")) TRY(CustomOpDomain_Add(domain, NULL));
    if (is(verb, "free_op")) explicit_bzero(op, sizeof *op), free(op);
    if (is(verb, "unmap_op")) munmap((void*)((uintptr_t)op / PAGE * PAGE), 2 * PAGE);
  }
  return NULL;
}
