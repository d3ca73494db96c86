// Prints what it sees of a model with tensors, strings and a sequence of maps: client MODEL.
// With a second argument it instead prints the median time of a run in milliseconds: client MODEL LENGTH.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <iostream>

namespace {

void describe(const Ort::TypeInfo& type) {
    if (type.GetONNXType() == ONNX_TYPE_SEQUENCE) {
        std::cout << "sequence of ";
        describe(type.GetSequenceTypeInfo().GetSequenceElementType());
    } else if (type.GetONNXType() == ONNX_TYPE_MAP) {
        std::cout << "map from " << type.GetMapTypeInfo().GetMapKeyType() << " to ";
        describe(type.GetMapTypeInfo().GetMapValueType());
    } else {
        auto tensor = type.GetTensorTypeAndShapeInfo();
        std::cout << "tensor of " << tensor.GetElementType();
        for (auto size : tensor.GetShape()) std::cout << ' ' << size;
        for (auto name : tensor.GetSymbolicDimensions()) std::cout << " '" << name << "'";
        std::cout << '\n';
    }
}

void print(const Ort::Value& value) {
    if (!value.IsTensor()) {
        for (size_t part = 0; part < value.GetCount(); part++) print(value.GetValue(part, Ort::AllocatorWithDefaultOptions()));
        return;
    }
    describe(value.GetTypeInfo());
    auto tensor = value.GetTensorTypeAndShapeInfo();
    for (size_t at = 0; at < tensor.GetElementCount(); at++) {
        switch (tensor.GetElementType()) {
            case ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING: std::cout << value.GetStringTensorElement(at) << '\n'; break;
            case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: std::cout << value.GetTensorData<int64_t>()[at] << '\n'; break;
            default: std::cout << value.GetTensorData<float>()[at] << '\n';
        }
    }
}

void finish(void* done, OrtValue**, size_t count, OrtStatusPtr status) {
    bool is_ok = Ort::Status(status).IsOK();
    static_cast<std::promise<size_t>*>(done)->set_value(is_ok ? count : 0);
}

void show(Ort::Session& session) {
    Ort::AllocatorWithDefaultOptions allocator;
    for (size_t at = 0; at < session.GetInputCount(); at++) {
        std::cout << session.GetInputNameAllocated(at, allocator).get() << ": ";
        describe(session.GetInputTypeInfo(at));
    }
    for (size_t at = 0; at < session.GetOutputCount(); at++) {
        std::cout << session.GetOutputNameAllocated(at, allocator).get() << ": ";
        describe(session.GetOutputTypeInfo(at));
    }
    auto notes = session.GetModelMetadata();
    std::cout << notes.GetProducerNameAllocated(allocator).get() << ' ' << notes.GetVersion() << '\n';
    for (auto& key : notes.GetCustomMetadataMapKeysAllocated(allocator)) {
        std::cout << key.get() << '=' << notes.LookupCustomMetadataMapAllocated(key.get(), allocator).get() << '\n';
    }

    auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    float x[] = {1, -2, 3, 4}, y[4] = {};
    const int64_t shape[] = {2, 2};
    const char *words[] = {"caf\u00e9", ""}, *input_names[] = {"x", "words"}, *output_names[] = {"y", "twice", "scores"};
    Ort::Value inputs[] = {
        Ort::Value::CreateTensor(memory, x, 4, shape, 2),
        Ort::Value::CreateTensor(allocator, shape, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING),
    };
    inputs[1].FillStringTensor(words, 2);
    Ort::RunOptions options;
    for (auto& output : session.Run(options, input_names, inputs, 2, output_names, 3)) print(output);

    Ort::IoBinding binding(session);
    binding.BindInput("x", inputs[0]);
    binding.BindInput("words", inputs[1]);
    binding.BindOutput("y", Ort::Value::CreateTensor(memory, y, 4, shape, 2));
    binding.BindOutput("twice", memory);
    x[0] = 7;
    session.Run(options, binding);
    for (auto& name : binding.GetOutputNames()) std::cout << name << ' ' << y[0] << '\n';
    for (auto& output : binding.GetOutputValues()) print(output);

    std::promise<size_t> done;
    Ort::Value later{nullptr};
    session.RunAsync(options, input_names, inputs, 2, output_names, &later, 1, finish, &done);
    std::cout << done.get_future().get() << '\n';
    print(later);

    // One run has been told to stop, and the other asks for an output that there is not.
    Ort::RunOptions stopped;
    stopped.SetTerminate();
    for (auto [own, name] : {std::pair{&stopped, "y"}, std::pair{&options, "unknown"}}) {
        try {
            session.Run(*own, input_names, inputs, 2, &name, 1);
        } catch (const Ort::Exception& error) {
            std::cout << "error " << error.GetOrtErrorCode() << '\n';
        }
    }
}

void time_runs(Ort::Session& session, int64_t length) {
    Ort::AllocatorWithDefaultOptions allocator;
    auto names = session.GetInputNames(), wanted = session.GetOutputNames();
    std::vector<const char*> input_names;
    std::vector<Ort::Value> inputs;
    const int64_t shape[] = {1, length};
    for (auto& name : names) {
        input_names.push_back(name.c_str());
        inputs.push_back(Ort::Value::CreateTensor<int64_t>(allocator, shape, 2));
        std::fill_n(inputs.back().GetTensorMutableData<int64_t>(), length, 1);
    }
    const char* output = wanted[0].c_str();
    using Clock = std::chrono::steady_clock;
    std::vector<double> times;
    for (auto end = Clock::now() + std::chrono::seconds(2); Clock::now() < end;) {
        auto start = Clock::now();
        session.Run(Ort::RunOptions{nullptr}, input_names.data(), inputs.data(), inputs.size(), &output, 1);
        times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    }
    std::sort(times.begin(), times.end());
    std::cout << times[times.size() / 2] << '\n';
}

}  // namespace

int main(int count, char** arguments) {
    Ort::Env env(ORT_LOGGING_LEVEL_FATAL, "client");
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(count > 2 ? 1 : 2).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
    Ort::Session session(env, arguments[1], options);
    if (count > 2) {
        time_runs(session, std::stoi(arguments[2]));
    } else {
        show(session);
    }
}
