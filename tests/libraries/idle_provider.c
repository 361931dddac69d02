// A plugin execution provider on the CPU device that takes no node. FAULT is a statement that runs last in
// CreateEpFactories, and NO_RELEASE leaves ReleaseEpFactory out.
#include <onnxruntime_c_api.h>
#include <stdlib.h>

static const OrtApi* api;

static const char* provider_name(const OrtEp* self) { return "IdleExecutionProvider"; }
static OrtStatus* claim(OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* info) { return NULL; }
static OrtEp provider = {.ort_version_supported = 23, .GetName = provider_name, .GetCapability = claim};

static const char* name(const OrtEpFactory* self) { return "IdleExecutionProvider"; }
static const char* vendor(const OrtEpFactory* self) { return "Test"; }
static uint32_t vendor_id(const OrtEpFactory* self) { return 0; }
static const char* version(const OrtEpFactory* self) { return "0.1.0"; }
static void release(OrtEpFactory* self, OrtEp* made) {}
static bool has_streams(const OrtEpFactory* self) { return false; }

static OrtStatus* find_devices(OrtEpFactory* self, const OrtHardwareDevice* const* all, size_t count,
                               OrtEpDevice** out, size_t room, size_t* found) {
  *found = 0;
  for (size_t i = 0; i < count; ++i) {
    if (api->HardwareDevice_Type(all[i]) == OrtHardwareDeviceType_CPU)
      return *found = 1, api->GetEpApi()->CreateEpDevice(self, all[i], NULL, NULL, out);
  }
  return NULL;
}

static OrtStatus* create(OrtEpFactory* self, const OrtHardwareDevice* const* devices,
                         const OrtKeyValuePairs* const* metadata, size_t count,
                         const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** out) {
  return *out = &provider, NULL;
}

static OrtStatus* transfer(OrtEpFactory* self, OrtDataTransferImpl** out) { return *out = NULL, NULL; }

// For FAULT to put in a callback's place.
void* fails(void) { return api->CreateStatus(ORT_FAIL, "out of order"); }
void* gives_null(void) { return NULL; }
void* crashes(void) { abort(); }

static OrtEpFactory factory = {.ort_version_supported = 23,
                               .GetName = name,
                               .GetVendor = vendor,
                               .GetVendorId = vendor_id,
                               .GetVersion = version,
                               .GetSupportedDevices = find_devices,
                               .CreateEp = create,
                               .ReleaseEp = release,
                               .CreateDataTransfer = transfer,
                               .IsStreamAware = has_streams};
static void* (*on_release)(void) = gives_null;

OrtStatus* CreateEpFactories(const char* registered, const OrtApiBase* base, const OrtLogger* logger,
                             OrtEpFactory** out, size_t room, size_t* count) {
  api = base->GetApi(23);
  *out = &factory, *count = 1;
#ifdef FAULT
  FAULT;
#endif
  return NULL;
}

#ifndef NO_RELEASE
OrtStatus* ReleaseEpFactory(OrtEpFactory* self) { return on_release(); }
#endif
