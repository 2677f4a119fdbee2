// A gRPC client that makes a call of each of the four forms, and two that fail.
// Its arguments are the server, and a compressor's name or nothing.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Returns the next message, or "" at the end of the stream.
func receive(stream grpc.ClientStream) string {
	var message wrapperspb.StringValue
	if err := stream.RecvMsg(&message); err != io.EOF {
		must(err)
	}
	return message.Value
}

func main() {
	conn, err := grpc.NewClient("passthrough:///"+os.Args[1],
		grpc.WithTransportCredentials(credentials.NewTLS(nil)),
		grpc.WithDefaultCallOptions(grpc.UseCompressor(os.Args[2])))
	must(err)
	ctx, cancel := context.WithTimeout(context.Background(), 50*time.Second)
	defer cancel()
	open := func(method string) grpc.ClientStream {
		both := grpc.StreamDesc{ClientStreams: true, ServerStreams: true}
		stream, err := conn.NewStream(ctx, &both, "/lab.Echo/"+method)
		must(err)
		return stream
	}

	var reply wrapperspb.StringValue
	var trailer metadata.MD
	large := wrapperspb.String(strings.Repeat("x", 3000000))
	must(conn.Invoke(ctx, "/lab.Echo/Once", large, &reply, grpc.Trailer(&trailer)))
	fmt.Println("once", len(reply.Value), trailer.Get("seen")[0])

	stream := open("Thrice")
	must(stream.SendMsg(wrapperspb.String("a")))
	must(stream.CloseSend())
	fmt.Println("thrice", receive(stream)+receive(stream)+receive(stream)+receive(stream))

	stream = open("Last")
	for _, word := range []string{"a", "b", "c"} {
		must(stream.SendMsg(wrapperspb.String(word)))
	}
	must(stream.CloseSend())
	fmt.Println("last", receive(stream)+receive(stream))

	streams := []grpc.ClientStream{open("Each"), open("Each")}
	for _, word := range []string{"ping", "pongm", "end"} {
		for i, stream := range streams {
			must(stream.SendMsg(wrapperspb.String(fmt.Sprint(i, word))))
			fmt.Println("each", receive(stream))
		}
	}
	for _, stream := range streams {
		must(stream.CloseSend())
		receive(stream)
	}

	for _, method := range []string{"/lab.Echo/Missing", "/lab.Admin/Drop"} {
		failure := status.Convert(conn.Invoke(ctx, method, wrapperspb.String("a"), &reply))
		fmt.Println(int(failure.Code()), strings.Split(failure.Message(), "\n")[0])
	}
}
