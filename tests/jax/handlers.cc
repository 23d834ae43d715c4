// Handlers as a third party writes them, against the headers that come with jaxlib.
#include <atomic>
#include <thread>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

struct Range {
    int64_t low, high;
};
XLA_FFI_REGISTER_STRUCT_ATTR_DECODING(Range, ffi::StructMember<int64_t>("low"),
                                      ffi::StructMember<int64_t>("high"));

static ffi::Error echo(bool flag, uint8_t small, float scale, std::string_view text,
                       ffi::Span<const int32_t> list, Range range, ffi::ResultBuffer<ffi::F32> out) {
    float values[] = {float(flag),        float(small),       scale,
                      float(text.size()), float(text.back()), float(list.size()),
                      float(list[1]),     float(range.low),   float(range.high)};
    std::copy(std::begin(values), std::end(values), out->typed_data());
    return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Echo, echo,
                              ffi::Ffi::Bind()
                                  .Attr<bool>("flag")
                                  .Attr<uint8_t>("small")
                                  .Attr<float>("scale")
                                  .Attr<std::string_view>("text")
                                  .Attr<ffi::Span<const int32_t>>("list")
                                  .Attr<Range>("range")
                                  .Ret<ffi::Buffer<ffi::F32>>());

// Doubles through scratch memory, in a task of the pool and then on a thread of its own.
static ffi::Future later(ffi::ThreadPool pool, ffi::ScratchAllocator scratch, ffi::Buffer<ffi::S32> in,
                         ffi::ResultBuffer<ffi::S32> out) {
    ffi::Promise promise;
    ffi::Future future(promise);
    auto *kept = static_cast<int32_t *>(scratch.Allocate(sizeof(int32_t), 256).value());
    *kept = reinterpret_cast<uintptr_t>(kept) % 256 ? -1 : in.typed_data()[0];
    pool.Schedule([promise, value = *kept, result = out->typed_data()]() {
        std::thread([promise = promise, value, result]() mutable {
            std::this_thread::sleep_for(std::chrono::milliseconds(2));
            *result = 2 * value;
            value < 0 ? promise.SetError(ffi::Error::InvalidArgument("negative")) : promise.SetAvailable();
        }).detach();
    });
    return future;
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Later, later,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::ThreadPool>()
                                  .Ctx<ffi::ScratchAllocator>()
                                  .Arg<ffi::Buffer<ffi::S32>>()
                                  .Ret<ffi::Buffer<ffi::S32>>());

extern "C" {
std::atomic<int> live_counters;
}

struct Counter {
    static ffi::TypeId id;
    int32_t next;
    explicit Counter(int32_t start) : next(start) {
        live_counters++;
    }
    ~Counter() {
        live_counters--;
    }
};
ffi::TypeId Counter::id;

extern "C" {
ffi::TypeId *counter_id = &Counter::id;
ffi::TypeInfo counter_info = ffi::MakeTypeInfo<Counter>();
}

static ffi::ErrorOr<std::unique_ptr<Counter>> start(int32_t first) {
    return std::make_unique<Counter>(first);
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Start, start, ffi::Ffi::BindInstantiate().Attr<int32_t>("first"));

static ffi::Error count(Counter *counter, ffi::ResultBuffer<ffi::S32> out) {
    out->typed_data()[0] = counter->next++;
    return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Count, count,
                              ffi::Ffi::Bind().Ctx<ffi::State<Counter>>().Ret<ffi::Buffer<ffi::S32>>());
