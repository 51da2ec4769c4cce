using System;
using System.Runtime.InteropServices;

namespace Binding;

/// <summary>Just enough of the C API for two results. A real binding would also free what it makes.</summary>
public static class TensorFlow
{
    const string Library = "tensorflow";
    const int Float = 1;

    [StructLayout(LayoutKind.Sequential)]
    record struct Output(nint Operation, int Index);

    public static string Version => Marshal.PtrToStringUTF8(TF_Version());

    public static float Square(float value)
    {
        nint context = Checked(status => TFE_NewContext(TFE_NewContextOptions(), status));
        nint operation = Checked(status => TFE_NewOp(context, "Square", status));
        nint input = Checked(status => TFE_NewTensorHandle(Scalar(value), status)), result = 0;
        int count = 1;
        Check(status => TFE_OpAddInput(operation, input, status));
        Check(status => TFE_Execute(operation, out result, ref count, status));
        return Read(Checked(status => TFE_TensorHandleResolve(result, status)));
    }

    /// <summary>The derivative of x^2 + x^8.</summary>
    public static float Gradient(float at)
    {
        nint graph = TF_NewGraph(), description = TF_NewOperation(graph, "Placeholder", "x");
        TF_SetAttrType(description, "dtype", Float);
        Output x = Finish(description), y = Squared(graph, "y", x), z = Squared(graph, "z", Squared(graph, "y2", y)), gradient = default;
        Check(status => TF_AddGradients(graph, new[] { y, z }, 2, ref x, 1, 0, status, out gradient));
        nint session = Checked(status => TF_NewSession(graph, TF_NewSessionOptions(), status)), feed = Scalar(at), result = 0;
        Check(status => TF_SessionRun(session, 0, ref x, ref feed, 1, ref gradient, out result, 1, 0, 0, 0, status));
        return Read(result);
    }

    static Output Squared(nint graph, string name, Output input)
    {
        nint description = TF_NewOperation(graph, "Square", name);
        TF_AddInput(description, input);
        return Finish(description);
    }

    static Output Finish(nint description) => new(Checked(status => TF_FinishOperation(description, status)), 0);

    static nint Scalar(float value)
    {
        nint tensor = TF_AllocateTensor(Float, 0, 0, sizeof(float));
        Marshal.WriteInt32(TF_TensorData(tensor), BitConverter.SingleToInt32Bits(value));
        return tensor;
    }

    static float Read(nint tensor) => BitConverter.Int32BitsToSingle(Marshal.ReadInt32(TF_TensorData(tensor)));

    static void Check(Action<nint> call) => Checked(status => { call(status); return 0; });

    static nint Checked(Func<nint, nint> call)
    {
        nint status = TF_NewStatus(), result = call(status);
        return TF_GetCode(status) == 0 ? result : throw new InvalidOperationException(Marshal.PtrToStringUTF8(TF_Message(status)));
    }

    [DllImport(Library)] static extern nint TF_Version();
    [DllImport(Library)] static extern nint TF_NewStatus();
    [DllImport(Library)] static extern int TF_GetCode(nint status);
    [DllImport(Library)] static extern nint TF_Message(nint status);
    [DllImport(Library)] static extern nint TF_AllocateTensor(int type, nint shape, int rank, nint size);
    [DllImport(Library)] static extern nint TF_TensorData(nint tensor);
    [DllImport(Library)] static extern nint TF_NewGraph();
    [DllImport(Library)] static extern nint TF_NewOperation(nint graph, string type, string name);
    [DllImport(Library)] static extern void TF_SetAttrType(nint description, string name, int type);
    [DllImport(Library)] static extern void TF_AddInput(nint description, Output input);
    [DllImport(Library)] static extern nint TF_FinishOperation(nint description, nint status);
    [DllImport(Library)] static extern void TF_AddGradients(nint graph, Output[] y, int ny, ref Output x, int nx, nint dx, nint status, out Output dy);
    [DllImport(Library)] static extern nint TF_NewSessionOptions();
    [DllImport(Library)] static extern nint TF_NewSession(nint graph, nint options, nint status);
    [DllImport(Library)] static extern void TF_SessionRun(nint session, nint options, ref Output input, ref nint inputValue, int inputs,
        ref Output output, out nint outputValue, int outputs, nint targets, int targetCount, nint metadata, nint status);
    [DllImport(Library)] static extern nint TFE_NewContextOptions();
    [DllImport(Library)] static extern nint TFE_NewContext(nint options, nint status);
    [DllImport(Library)] static extern nint TFE_NewOp(nint context, string name, nint status);
    [DllImport(Library)] static extern nint TFE_NewTensorHandle(nint tensor, nint status);
    [DllImport(Library)] static extern void TFE_OpAddInput(nint operation, nint input, nint status);
    [DllImport(Library)] static extern void TFE_Execute(nint operation, out nint result, ref int count, nint status);
    [DllImport(Library)] static extern nint TFE_TensorHandleResolve(nint handle, nint status);
}
